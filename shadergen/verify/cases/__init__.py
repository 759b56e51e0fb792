"""Reads a variant's cases and saved dispatches, and makes a plan of each."""

from shadergen.verify.cases._build import Build, unclaimed_dispatches
from shadergen.verify.cases._case import Case, Expect
from shadergen.verify.cases._edges import edge_values
from shadergen.verify.cases._elements import element_named
from shadergen.verify.cases._file import files_read
from shadergen.verify.cases._plan import ANY_COUNT, Bytes, CannotRun, Groups, Plan, Slot, groups_of
from shadergen.verify.cases._planning import call_for, with_case_settings
from shadergen.verify.cases._search import Parameter, Point, Search, search
from shadergen.verify.cases._source import CaseSource
from shadergen.verify.cases._starter import first_cases_file

__all__ = [
    "ANY_COUNT",
    "Build",
    "Bytes",
    "CannotRun",
    "Case",
    "CaseSource",
    "Expect",
    "Groups",
    "Parameter",
    "Plan",
    "Point",
    "Search",
    "Slot",
    "call_for",
    "edge_values",
    "element_named",
    "files_read",
    "first_cases_file",
    "groups_of",
    "search",
    "unclaimed_dispatches",
    "with_case_settings",
]
