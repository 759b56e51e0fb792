"""Reads the specialization constants of a kernel file, a [[variants]] entry or the project file."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from shadergen.manifest import Scalar, label
from shadergen.spec._toml import TomlFile


class ConstantSpec(Struct, frozen=True):
    id: Annotated[int, Meta(ge=0, lt=2**32)] | None = None  # by default, that of the shader's constant of this name
    values: list[Scalar] | None = None
    value: Scalar | str | None = None
    default: Scalar | None = None
    vendors: dict[str, Scalar] | None = None

    @property
    def settable(self) -> bool:
        return self.default is not None and self.vendors is None

    @property
    def choices(self) -> list[Scalar] | None:
        """The values that expand into variants, if this form has any."""
        if self.vendors is not None and self.default is not None:
            return list(dict.fromkeys([self.default, *self.vendors.values()]))
        return self.values


def read_constants(
    file: TomlFile, table: Mapping[str, Any], inherited: Mapping[str, ConstantSpec], *under: str | int
) -> dict[str, ConstantSpec]:
    """`inherited` with the table laid over it. `N = 4` is short for a `value`, and `N = [4, 8]` for `values`."""
    own: dict[str, ConstantSpec] = {}
    for name, given in table.items():
        keys, earlier = (*under, "constants", name), inherited.get(name)
        if name.isdigit():
            raise file.error(
                f"{name} is no name for a constant", *keys, hint=f"write NAME = {{ id = {name}, value = ... }}"
            )
        if not isinstance(given, dict):
            keeps_default = earlier and earlier.settable and not isinstance(given, list | str)
            given = {"values" if isinstance(given, list) else "default" if keeps_default else "value": given}
        constant = own[name] = file.convert(given, ConstantSpec, *keys)
        if earlier and constant.id is None:
            constant = own[name] = msgspec.structs.replace(constant, id=earlier.id)
        _check(file, constant, keys)
        if other := next((n for n, c in own.items() if n != name and c.id == constant.id and c.id is not None), None):
            raise file.error(f"constants {other} and {name} both have id {constant.id}", *keys, "id")
    ids = {constant.id for constant in own.values()} - {None}
    return {name: c for name, c in inherited.items() if c.id not in ids or name in own} | own


def _check(file: TomlFile, constant: ConstantSpec, keys: tuple[str | int, ...]) -> None:
    forms = sum(part is not None for part in (constant.values, constant.value, constant.default))
    if forms != 1 or (constant.vendors is not None and constant.default is None):
        message = f"constant {keys[-1]} needs exactly one of values, value or default; vendors go with default"
        raise file.error(message, *keys)
    if not _is_plain([part for part in (constant.default, constant.value) if part is not None]):
        raise file.error(f"constant {keys[-1]} must be finite", *keys)
    if constant.choices is not None:
        check_values(file, constant.choices, *keys)


def _is_plain(value: object) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))


def check_values(file: TomlFile, values: list[Any], *keys: str | int) -> None:
    """For an axis, or a constant that expands into variants."""
    name = keys[-1]
    if not values:
        raise file.error(f"{name} has no values, so there would be no variants", *keys)
    if not _is_plain(values):
        raise file.error(f"{name} may hold only strings, finite numbers, booleans, lists and tables", *keys)
    seen = set()
    for text in map(label, values):
        if text in seen:
            raise file.error(f"{name} lists {text} twice", *keys)
        seen.add(text)
