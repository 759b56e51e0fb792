"""Finds two commands that touch the same bytes, one of them writing, with no dependency that covers both.

Commands do run one after another here. `_ordering` says which of them Vulkan would have kept in that order, and
`_accesses` holds each command's bytes against those of the earlier ones.
"""

from shadergen.driver.hazards._accesses import Access, Hazard, Hazards
from shadergen.driver.hazards._ordering import HOST, Dependency, Range, Token
from shadergen.driver.hazards._scopes import EVERYTHING, Scope, Use, first_scope, second_scope

__all__ = [
    "EVERYTHING", "HOST", "Access", "Dependency", "Hazard", "Hazards", "Range", "Scope", "Token", "Use", "first_scope",
    "second_scope",
]  # fmt: skip
