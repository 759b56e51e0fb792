"""What a device can do, which variant fits it, and why. Other packages may use the names below."""

from shadergen.manifest import TUNING_FILE
from shadergen.targets._fit import (
    Workgroup,
    alternatives,
    layout_limits,
    left_to_host,
    unmet_by,
    unmet_requirements,
    uses_subgroups,
)
from shadergen.targets._grid import checked_groups, workgroups
from shadergen.targets._profile import read_profile, read_whole_profile
from shadergen.targets._select import (
    best,
    caller_names,
    foreign_constants,
    ranked,
    request_of,
    requests,
    require_coverage,
    select,
    shard_of,
    values_of,
)
from shadergen.targets._target import STAGE_NAMES, Limits, Subgroups, Target, describe, is_core
from shadergen.targets._tuned import Winner, fingerprint, read_winners, tuned_names, write_winners
from shadergen.targets._vulkan import (
    COMPONENT_TYPES,
    DESCRIPTOR_TYPES,
    FEATURES,
    NEWEST_VULKAN,
    STAGES,
    SUBGROUP_OPERATIONS,
    declarations,
)

__all__ = [
    "COMPONENT_TYPES",
    "DESCRIPTOR_TYPES",
    "FEATURES",
    "NEWEST_VULKAN",
    "STAGES",
    "STAGE_NAMES",
    "SUBGROUP_OPERATIONS",
    "TUNING_FILE",
    "Limits",
    "Subgroups",
    "Target",
    "Winner",
    "Workgroup",
    "alternatives",
    "best",
    "caller_names",
    "checked_groups",
    "declarations",
    "describe",
    "fingerprint",
    "foreign_constants",
    "is_core",
    "layout_limits",
    "left_to_host",
    "ranked",
    "read_profile",
    "read_whole_profile",
    "read_winners",
    "request_of",
    "requests",
    "require_coverage",
    "select",
    "shard_of",
    "tuned_names",
    "unmet_by",
    "unmet_requirements",
    "uses_subgroups",
    "values_of",
    "workgroups",
    "write_winners",
]
