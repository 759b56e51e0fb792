"""What a finding is about: a command as it runs, or a pipeline as it is made. Hazards between two are worded here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from shadergen.driver._calls import Driver
from shadergen.driver._journal import Found, Shader
from shadergen.driver.commands._queues import Queue
from shadergen.driver.hazards import Access, Hazard, Use
from shadergen.findings import NO_PIPELINE, NO_SITE, Finding, Place, matching_allows
from shadergen.manifest import Interface

if TYPE_CHECKING:
    from shadergen.driver.commands._pipelines import Pipeline


@dataclass(eq=False)
class Subject:
    driver: Driver
    command: str  # its name in Vulkan
    pipeline: "Pipeline | None" = None
    number: int = 0  # of a dispatch
    groups: tuple[int, int, int] | None = None
    labels: tuple[str, ...] = ()

    def __str__(self) -> str:
        words = f"dispatch {self.number} ({self.pipeline.name})" if self.pipeline else self.command
        return words + f" under the label {self.labels[-1]!r}" if self.labels else words

    @property
    def shader(self) -> Shader:
        return self.pipeline.shader if self.pipeline else Shader()

    def report(
        self, finding: Finding, dispatch: Callable[[], bytes] | None = None, other: "Subject | None" = None
    ) -> None:
        d, pipeline = self.driver, self.pipeline
        allows = pipeline.allows if pipeline else d.settings.catalog.allows
        interface = pipeline.interface if pipeline else Interface("comp", "")
        finding = replace(
            finding,
            case=f"dispatch {self.number}" if self.number else "its creation" if pipeline else self.command,
            widths=[pipeline.width if pipeline else d.properties.width],
            pipeline=pipeline.name if pipeline else NO_PIPELINE,
            constants=pipeline.named_constants if pipeline else {},
            dispatch=self.number,
            groups=self.groups,
            labels=self.labels,
        )
        is_allowed = bool(matching_allows(finding.kind, finding.names, allows, interface))
        modules = {s.pipeline.digest: s.pipeline.spirv for s in (self, other) if s and s.pipeline}
        d.observer.found(Found(finding, self.shader, is_allowed, other.shader if other else None), modules, dispatch)

    def check(self, queue: Queue, accesses: Sequence[Access]) -> None:
        """Holds all of this command's accesses against those of earlier commands."""
        for hazard in queue.hazards.check(queue, accesses):
            _report(hazard)


def runs_of(starts: NDArray[np.int64], length: int) -> NDArray[np.int64]:
    """For a command that has no instructions."""
    runs = np.empty((len(starts), 3), np.int64)
    runs[:, 0], runs[:, 1], runs[:, 2] = starts, starts + length, NO_SITE
    return runs


def _report(hazard: Hazard) -> None:
    """It stands at the later command, unless only the earlier has a line to show."""
    earlier, later, (start, end), count, _ = hazard
    own, other = (earlier, later) if earlier.site_at(start) != NO_SITE == later.site_at(start) else (later, earlier)
    site, other_site = own.site_at(start), other.site_at(start)
    name, other_name = own.name_at(site), other.name_at(other_site)
    bytes = f"bytes {start - own.base} to {end - own.base - 1} of {name}"
    bytes += f", and {count - end + start:,} more" * (count > end - start)
    known_as = f" as {other_name}" * (other_name != name and other_site != NO_SITE)
    doings = [_doing(access) + known_as * (access is other) for access in (earlier, later)]
    cause = "_after_".join("write" if access.use.writes else "read" for access in (later, earlier))
    commands = [access.command.command for access in (later, earlier) if access.site_at(start) == NO_SITE]
    finding = Finding(
        "race",
        f"race between commands on {bytes}: {doings[0]}, and then {doings[1]}; {_why(hazard)}",
        site,
        names=(name,),
        cause=" ".join([cause, *commands]),
        other=Place(_doing(other), other_site),
    )
    own.command.report(finding, other=other.command)


def _doing(access: Access) -> str:
    if access.use is Use.INDIRECT_READ:
        return f"{access.command} reads them as its workgroup counts"
    return f"{access.command} {'writes' if access.use.writes else 'reads'} them"


def _why(hazard: Hazard) -> str:
    first, second = hazard.earlier.use, hazard.later.use
    if hazard.why == "other_queue":
        return f"they are on different queues, and no semaphore or fence makes the {second.stage_name} stage wait"
    if hazard.why == "unordered":
        return f"no barrier from the {first.stage_name} stage to the {second.stage_name} stage lies between them"
    side, use = ("source", first) if hazard.why == "not_available" else ("destination", second)
    return (
        f"no barrier between them has these bytes, with {use.access_name} at the {use.stage_name} stage as its {side}"
    )
