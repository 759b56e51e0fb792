"""The tuning file: which variant was fastest, for each device, driver and shape class."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from shadergen.base.errors import ManifestError
from shadergen.base.files import check_format, is_special, read_text, sha256, write_atomically
from shadergen.manifest import Variant
from shadergen.targets._target import Target

FORMAT = 1


class Winner(msgspec.Struct, frozen=True):
    device: str
    driver: str
    kernel: str
    request: str
    shape_class: str | None  # None for the overall winner
    variant: str
    fingerprint: str
    microseconds: float


class _File(msgspec.Struct):
    format: int
    winners: list[Winner]


def fingerprint(variant: Variant) -> str:
    """Changes with whatever could change the variant's speed."""
    facts = (variant.sha256, variant.constants, variant.tile, variant.wave)
    return sha256(msgspec.json.encode(facts, order="sorted"))[:16]


def read_winners(path: Path) -> list[Winner]:
    if not path.exists():
        return []
    if is_special(path):
        raise ManifestError("this is a FIFO or a device, and not a tuning file", path=path, hint="move it")
    text = read_text(path, ManifestError)
    try:
        check_format(text, FORMAT, path)
        return msgspec.json.decode(text, type=_File).winners
    except (msgspec.DecodeError, RecursionError) as error:
        raise ManifestError(f"damaged tuning file: {error}", path=path, hint="mend it or delete it") from None


def write_winners(path: Path, winners: list[Winner]) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(_File(FORMAT, winners)), indent=1) + b"\n")


def tuned_names(
    winners: Sequence[Winner], target: Target, shape_class: str | None, variants: Sequence[Variant]
) -> list[str]:
    """The winners among `variants` that still hold: that of the shape class, then the overall one."""
    by_name = {variant.name: variant for variant in variants}
    return [
        winner.variant
        for wanted in (shape_class, None)
        for winner in winners
        if (winner.device, winner.driver, winner.shape_class) == (target.name, target.driver, wanted)
        and winner.variant in by_name
        and winner.fingerprint == fingerprint(by_name[winner.variant])
    ]
