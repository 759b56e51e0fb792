"""A finding: one fault that a check saw. Decisions read its fields; `message` and `role` are only for people."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from shadergen.base.errors import listed
from shadergen.manifest import Allow, FindingKind, Interface, Scalar

Kind = Literal[FindingKind, "wrong_result"]  # no `allow` takes the last
Severity = Literal["error", "warning"]
# What an undefined value did harm to. "stored" means that it stays in an output.
Reached = Literal["stored", "address", "branch", "operand"]

NO_SITE = -1  # the finding belongs to no instruction
NO_PIPELINE = "(the host)"  # stands for a pipeline's name in a finding about other commands

# The causes of an `undefined` finding that other packages tell apart.
UNWRITTEN_OUTPUT = "unwritten"
UNWRITTEN_LOCAL = "unwritten_local"
UNWRITTEN_BUFFER = "unwritten_buffer"
UNWRITTEN_TEXEL = "unwritten_texel"
UNWRITTEN_PUSH = "unwritten_push"


KINDS = {
    "wrong_result": "An output that differs from its reference",
    "out_of_bounds": "An access outside a buffer, an image or an array",
    "race": "Two accesses to the same bytes, one of them a write, that nothing orders",
    "barrier": "A barrier or a subgroup operation that not every invocation reaches",
    "undefined": "An undefined value that does harm",
    "alignment": "An address that breaks its alignment",
    "endless": "A loop that does not end",
    "portability": "A result that depends on what Vulkan leaves open",
    "limit": "A pipeline or a dispatch beyond what the device has",
    "interface": "A host that disagrees with its shader",
    "invalid": "A module that is not valid SPIR-V",
}


class Anchor(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What a place is known by, though its line may move: the line's code, or else its module and site."""

    file: str = ""
    source: str = ""
    after: str = ""  # the line of code before it
    is_repeated: bool = False  # another line of the file has the same code
    module: str = ""  # the start of its `body_hash`
    site: int = NO_SITE

    @property
    def lasting(self) -> tuple[object, ...]:
        return self.file, self.source, self.after * self.is_repeated, self.module, self.site


class Place(Struct, frozen=True):
    """A further place that a finding concerns."""

    role: str  # what happens there, to follow the word "here"
    site: int = NO_SITE
    file: str | None = None
    line: int | None = None
    source: str | None = None
    instruction: str | None = None
    anchor: Anchor | None = None
    other: "Place | None" = None  # the next


class Finding(Struct, frozen=True):
    """A site is an instruction's position in `Module.body`."""

    # What the check knows.
    kind: Kind
    message: str
    site: int = NO_SITE
    severity: Severity = "error"
    names: tuple[str, ...] = ()  # of the buffers and variables concerned; an `allow` can match any of them
    cause: str = ""  # a short identifier, which tells apart the faults of one kind at one site
    reached: Reached | None = None
    other: Place | None = None
    picture: list[str] | None = None  # of a wrong result: rows in which `#` marks what differs
    # Where the site lies in the source.
    file: str | None = None
    line: int | None = None
    source: str | None = None  # the line's text
    instruction: str | None = None  # where there is no such text
    anchor: Anchor | None = None
    # When it showed.
    case: str = ""  # the first one
    widths: list[int] = []  # in the emulator
    on_device: bool = False  # only a wrong result shows there
    replay: str | None = None  # the command that shows it again
    # Under `shadergen run`, the first dispatch in which it showed.
    pipeline: str = ""
    constants: dict[str, Scalar | None] = {}  # by name or id; JSON holds no NaN
    dispatch: int = 0  # counted from 1; 0 if it showed when the pipeline was made
    groups: tuple[int, int, int] | None = None
    labels: tuple[str, ...] = ()  # the debug labels round it, the outermost first
    process: str = ""  # its command line
    devices: list[str] = []  # if the program ran several times, the profiles and widths at which it showed
    saved: str | None = None  # the file that `verify` replays

    @property
    def others(self) -> list[Place]:
        found = [self.other] if self.other else []
        while found and found[-1].other:
            found.append(found[-1].other)
        return found

    @property
    def places(self) -> list["Finding | Place"]:
        return [self, *self.others]

    @property
    def module_key(self) -> tuple[object, ...]:
        """The same for every occurrence of one fault in one module."""
        return self.kind, self.severity, self.site, self.other and self.other.site, self.names, self.cause

    @property
    def source_key(self) -> tuple[object, ...]:
        """The same for one fault in any variant, case and width."""
        places = frozenset(
            (place.file, place.line, place.source, place.anchor and place.anchor.module)
            for place in (self, self.other)
            if place
        )
        return self.kind, self.severity, places, self.cause, self.names if self.kind != "portability" else ()

    def __str__(self) -> str:
        lines = [f"{_where(self)}{self.severity}: {self.message} [{self.kind}]", *_quoted(self)]
        for other in self.others:
            is_elsewhere = _where(other) + "".join(_quoted(other)) not in ("", _where(self) + "".join(_quoted(self)))
            if is_elsewhere or self.kind == "wrong_result":  # any other kind's message tells of both places
                lines += [f"{_where(other)}note: here {other.role}", *_quoted(other) * is_elsewhere]
        if self.pipeline:
            lines.append(self._dispatch_in_words())
        if self.process:
            lines.append(f"  in the process {self.process}")
        return "\n".join([*lines, f"  saved as {self.saved}"] if self.saved else lines)

    def _dispatch_in_words(self) -> str:
        if self.pipeline == NO_PIPELINE:
            return f"  in {self.case}"
        when = "as it was created"
        if self.groups:
            when = "dispatch {} ({}x{}x{} workgroups)".format(self.dispatch, *self.groups)
        when += f", under the label {' > '.join(self.labels)}" * bool(self.labels)
        constants = listed((f"{name}={value}" for name, value in self.constants.items()), 40)
        return f"  pipeline {self.pipeline}, {when}" + (f", with the constants {constants}" if constants else "")


def matching_allows(kind: str, names: Sequence[str], allows: Sequence[Allow], interface: Interface) -> list[Allow]:
    """An `allow` may call a buffer by any of its names, and an element of an array of descriptors by the array's."""
    if not allows:
        return []
    known = {None, *names, *(name.partition("[")[0] for name in names)}
    for own in ({binding.name, *binding.aliases} for binding in interface.bindings):
        known |= own if own & known else set()
    return [allow for allow in allows if allow.kind == kind and allow.name in known]


def _where(place: Finding | Place) -> str:
    return f"{place.file}:{place.line}: " if place.line else f"{place.file}: " if place.file else ""


def _quoted(place: Finding | Place) -> list[str]:
    if place.line and place.source:
        return [f"{place.line:5} | {place.source}"]
    return [f"      | {place.instruction}"] if place.instruction else []
