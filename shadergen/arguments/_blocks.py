"""Packs mappings into a block's layout, and checks structured arrays against it."""

import math
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shadergen.arguments._arrays import as_array
from shadergen.arguments._formats import is_float, scalar_dtype
from shadergen.base.errors import ArgumentError, listed
from shadergen.manifest import Member

Bytes = NDArray[np.uint8]


class Field(NamedTuple):
    """A member that is no struct, with the axes of all the arrays around it. A runtime array has length 0."""

    path: tuple[str, ...]
    dtype: np.dtype[Any]
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def end(self) -> int:
        last = sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))
        return self.offset + last + self.dtype.itemsize if all(self.shape) else 0

    def within(self, size: int) -> "Field":
        """With a runtime array as long as `size` bytes allow."""
        if all(self.shape):
            return self
        count = max((size - self._replace(shape=(1, *self.shape[1:])).end) // self.strides[0] + 1, 0)
        return self._replace(shape=(count, *self.shape[1:]))

    def view(self, data: Bytes) -> NDArray[Any]:
        if not all(self.shape):
            return np.empty(self.shape, self.dtype)
        return np.ndarray(self.shape, self.dtype, data, self.offset, self.strides)

    def bytes_in(self, marks: NDArray[Any]) -> NDArray[Any]:
        """Its share of an array that has one small element for each byte of the block."""
        each_byte = Field(self.path, marks.dtype, self.offset, (*self.shape, self.dtype.itemsize), (*self.strides, 1))
        return each_byte.view(marks)

    def __str__(self) -> str:
        return f"{'.'.join(self.path)} {self.dtype}{''.join(f'[{n or str()}]' for n in self.shape)} at {self.offset}"


_TOP = Field((), np.dtype(np.uint8), 0, (), ())


def fields(members: Sequence[Member], outer: Field = _TOP) -> Iterator[Field]:
    for m in members:
        place = (outer.offset + m.offset, outer.shape + m.shape, outer.strides + m.strides)
        field = Field((*outer.path, m.name), outer.dtype if m.members else scalar_dtype(m.type), *place)
        yield from fields(m.members, field) if m.members else [field]


def dtype_fields(dtype: np.dtype[Any], outer: Field = _TOP) -> Iterator[Field]:
    if dtype.subdtype:
        item, shape = dtype.subdtype
        strides = tuple(item.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        yield from dtype_fields(item, outer._replace(shape=outer.shape + shape, strides=outer.strides + strides))
    elif dtype.fields:
        for name, (part, offset, *_) in dtype.fields.items():
            yield from dtype_fields(part, outer._replace(path=(*outer.path, name), offset=outer.offset + offset))
    else:
        yield outer._replace(dtype=dtype)


def occupied(layout: Iterator[Field], size: int) -> NDArray[np.bool_]:
    """For each of `size` bytes, whether it belongs to a field and is not padding."""
    marks = np.zeros(size, bool)
    for field in layout:
        if (field := field.within(size)).end <= size:
            field.bytes_in(marks)[...] = True
    return marks


def _by_member(members: Sequence[Member], value: Any, path: str) -> Mapping[str, Any]:
    """A struct, or an array of them, as a mapping. An array gives each member a column of values."""
    names = [member.name for member in members]
    if isinstance(value, np.ndarray | np.void) and value.dtype.names:
        value = {name: value[name] for name in value.dtype.names}
    elif isinstance(value, list | tuple):
        items = [_by_member(members, item, f"{path}[{n}]") for n, item in enumerate(value)]
        return {name: [item[name] for item in items] for name in names}
    if not isinstance(value, Mapping) or set(value) != set(names):
        given = f"the keys {listed(value, 40)}" if isinstance(value, Mapping) else f"a {type(value).__name__}"
        raise ArgumentError(f"{path} takes a mapping with the keys {listed(names, 40)}, not {given}")
    return value


def _columns(members: Sequence[Member], value: Any, path: str) -> Iterator[tuple[Mapping[str, Any], str]]:
    """For each of `fields(members)`, the mapping and key that hold its values."""
    mapping = _by_member(members, value, path)
    for m in members:
        yield from _columns(m.members, mapping[m.name], f"{path}.{m.name}") if m.members else [(mapping, m.name)]


def _as_block(members: Sequence[Member], value: Any) -> Any:
    """A block with one member takes that member's value as well."""
    is_wrapped = isinstance(value, Mapping) and list(value) == [members[0].name]
    return {members[0].name: value} if len(members) == 1 and not is_wrapped else value


def _converted(field: Field, value: Any, path: str) -> NDArray[Any]:
    try:
        given = np.asarray(as_array(value))
    except ValueError:
        raise ArgumentError(f"{path} has rows of different lengths") from None
    if not given.size and field.shape[:1] == (0,):
        return np.empty(field.shape, field.dtype)
    if given.ndim != len(field.shape) or any(n not in (0, m) for n, m in zip(field.shape, given.shape, strict=True)):
        raise ArgumentError(
            f"{path} takes values of shape ({', '.join(str(n or 'n') for n in field.shape)}), not {given.shape}"
        )
    if given.dtype.kind not in "biu" and not (is_float(given.dtype) and is_float(field.dtype)):
        raise ArgumentError(f"{path} holds {field.dtype}, not {given.dtype}")
    with np.errstate(over="ignore"):
        stored = given.astype(field.dtype)
    if (np.isinf(stored) & ~np.isinf(given) if is_float(field.dtype) else stored != given).any():
        raise ArgumentError(f"{path} has a value outside the range of {field.dtype}")
    return stored


def scalar_bytes(value: Any, dtype: np.dtype[Any]) -> bytes:
    """Refuses a value that the type cannot hold."""
    return _converted(Field((), dtype, 0, (), ()), value, "the buffer").tobytes()


def pack(name: str, members: Sequence[Member], value: Any) -> Bytes:
    layout, columns, size = list(fields(members)), [], 0
    for field, (mapping, key) in zip(layout, list(_columns(members, _as_block(members, value), name)), strict=True):
        columns.append(_converted(field, mapping[key], ".".join(dict.fromkeys((name, *field.path)))))
        size = max(size, field._replace(shape=columns[-1].shape).end)
    lengths = {len(column) for field, column in zip(layout, columns, strict=True) if not all(field.shape)}
    if len(lengths) > 1:
        raise ArgumentError(f"the members of {name} have different numbers of elements: {listed(sorted(lengths))}")
    for length in lengths:  # `length()` counts whole strides
        size = max(size, members[-1].offset + length * members[-1].strides[0])
    data = np.zeros(size, np.uint8)
    for field, column in zip(layout, columns, strict=True):
        field._replace(shape=column.shape).view(data)[...] = column
    return data


def unpack(members: Sequence[Member], data: Bytes, value: Any) -> None:
    """Write what the shader changed back into the value that was packed."""
    block, before = _as_block(members, value), pack("", members, value)
    for field in fields(members):
        field = field.within(data.size)
        if field.bytes_in(data).tobytes() != field.bytes_in(before).tobytes():
            _store(block, field.path, field.view(data), is_own=block is not value)


def _store(holder: Any, path: tuple[str, ...], new: NDArray[Any], *, is_own: bool = False) -> None:
    if isinstance(holder, list | tuple):
        for item, part in zip(holder, new, strict=True):
            _store(item, path, part)
    elif path[1:]:
        _store(holder[path[0]], path[1:], new)
    elif isinstance(old := as_array(holder[path[0]]), np.ndarray) and old.flags.writeable:
        if not np.array_equal(new.astype(old.dtype), new, equal_nan=True):
            raise ArgumentError(f"what the shader wrote to {path[0]} does not fit an array of {old.dtype}")
        old[...] = new
    elif isinstance(holder, MutableMapping | np.void) and not is_own:
        holder[path[0]] = new.tolist()
    else:
        raise ArgumentError(
            f"the shader changed {path[0]}, which cannot be written back", hint="pass a dict or an array"
        )


def disagreement(members: Sequence[Member], dtype: np.dtype[Any]) -> str | None:
    """Both layouts, if an array of this structured type does not lie in memory as the block does."""
    stride = 0
    if len(members) == 1 and members[0].members:
        members, stride = members[0].members, members[0].strides[-1] if members[0].strides else 0
    ours, theirs = [field.within(dtype.itemsize) for field in fields(members)], list(dtype_fields(dtype))
    size = stride or max(field.end for field in ours)
    has_right_size = dtype.itemsize == stride if stride else dtype.itemsize >= size
    if has_right_size and _same_places(ours, theirs, dtype.itemsize):
        return None
    return (
        f"the shader: {'a stride' if stride else 'a size'} of {size} bytes; {listed(ours, 40)}\n"
        f"the array: items of {dtype.itemsize} bytes; {listed(theirs, 40)}"
    )


def _same_places(ours: list[Field], theirs: list[Field], size: int) -> bool:
    """Each of the shader's fields must meet one of its own kind, raw bytes, or narrower fields that only split it."""
    widths, are_floats = np.zeros(size, np.uint8), np.zeros(size, bool)  # for each byte of the array's item
    for field in theirs:
        if not field.dtype.isnative:
            return False
        kind, width = field.dtype.kind, field.dtype.itemsize
        field.bytes_in(widths)[...] = 1 if kind in "VS" else width // 2 if kind == "c" else min(width, 8)
        field.bytes_in(are_floats)[...] = kind in "fc"
    for field in ours:
        met, is_real, own = field.bytes_in(widths), field.bytes_in(are_floats), field.dtype.itemsize
        is_alike = is_real & (met == own) if field.dtype.kind == "f" else ~is_real
        if not ((met > 0) & (is_alike | (met < own) | (met == 1))).all():
            return False
    offsets = {field.path: field.offset for field in theirs}
    if any(not field.offset <= offsets.get(field.path, field.offset) < field.end for field in ours if field.end):
        return False
    return {field.offset for field in ours} <= set(offsets.values()) or len(ours) > len(theirs)
