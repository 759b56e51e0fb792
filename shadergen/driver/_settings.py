"""What a driver is told before it starts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from shadergen.driver._catalog import Catalog
from shadergen.driver.posing import DeviceProperties


@dataclass(frozen=True)
class Settings:
    properties: DeviceProperties
    catalog: Catalog = field(default_factory=Catalog)
    steps: int = 0  # the emulator's budget; with 0 it has none, and only looks for endless loops
    validator: Path | None = None  # spirv-val
    saves: bool = False  # the dispatch of each finding
    unoptimized: Mapping[str, bytes] = field(default_factory=dict)  # by variant; they run too, for coverage
