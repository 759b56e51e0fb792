"""Writes a first cases file for a kernel, from its interface."""

import math
import re
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from shadergen.arguments import IMAGE_AXES, IMAGE_FORMATS, is_image, uses_addresses
from shadergen.manifest import Binding, Manifest, Member, Variant, read_module
from shadergen.spirv import Outline
from shadergen.targets import uses_subgroups

_NUMPY = {
    "bf16": "ml_dtypes.bfloat16",
    "f8e4m3": "ml_dtypes.float8_e4m3fn",
    "f8e5m2": "ml_dtypes.float8_e5m2",
    "bool": "np.uint32",
}
_KINDS = {"f": "float", "i": "int", "u": "uint"}
_COUNT = re.compile(r"[mnk]|count|size|length|len|numel|total|rows|cols|columns|width|height|batch|batches", re.I)
_LARGEST_COUNTS = 256, 16, 6  # of one, two and three
_SPARE = "spare"  # elements at the end of each buffer
_HEAD = '''"""A first search, written from the shader's interface. Put your host's sizes and values in it.

`outputs` get every check, and are compared between runs. To compare them with a reference, use `expected`.
Once the sizes are right, give an output as `(shape, dtype)`: every element must then be written.
"""

{imports}import numpy as np

from shadergen.verify import Case, search

N = {elements}  # elements in each buffer


def cases(variant, rng):
    """Sizes that always run. `shadergen bench` times these."""
    yield first(variant, rng, {least})


@search({ranges})  # inclusive ranges, or lists of choices
def first(variant, rng, {names}):
'''


def first_cases_file(manifest: Manifest, folder: Path, variants: Sequence[Variant]) -> str:
    """Variants that take different arguments get a branch each."""
    forms, ranges, size, elements = dict[str, list[Variant]](), _ranges(manifest, variants), "groups=(1, 1, 1)", 1024
    if len(ranges) == 1 and _SPARE not in ranges and all(_is_indexed_globally(folder, v) for v in variants):
        (count,), largest = ranges, max(_LARGEST_COUNTS[0], *(2 * variant.tile[0] for variant in variants))
        ranges, size, elements = {count: (1, largest)}, f"grid={count}", 4 * largest
    for variant in variants:
        forms.setdefault("\n".join(_case(manifest, variant, ranges, size)), []).append(variant)
    if len(forms) == 1:
        body = _indented(next(iter(forms)), 1)
    else:
        *others, last = forms
        conditions = _conditions(list(forms.values()))
        body = "".join(
            f"    {'elif' if n else 'if'} {conditions[n]}:\n{_indented(form, 2)}" for n, form in enumerate(others)
        )
        body += f"    else:\n{_indented(last, 2)}"
    if _SPARE in ranges:
        body = re.sub(r"(?<=[( ])N(?=[,)])", f"(N + {_SPARE})", body).replace(f"((N + {_SPARE}))", f"(N + {_SPARE})")
    return (
        _HEAD.format(
            imports="import ml_dtypes\n" * ("ml_dtypes." in body),
            elements=elements,
            least=", ".join(f"{name}={ends[0]}" for name, ends in ranges.items()),
            ranges=", ".join(f"{name}={ends}" for name, ends in ranges.items()),
            names=", ".join(ranges),
        )
        + body
    )


def _ranges(manifest: Manifest, variants: Sequence[Variant]) -> dict[str, tuple[int, int]]:
    """Push constants vary only if they are a few plain counts, as other numbers may have to fit one another.

    Their product stays well within the buffers, and within what one workgroup of any variant does, so that all agree.
    Otherwise it is the buffers' length that varies.
    """
    members = (member for variant in variants for member in manifest.interfaces[variant.interface].push_constants)
    integers = {m.name: m for m in members if m.used and m.type[0] in "ius"}  # structs too
    are_counts = all(
        _COUNT.fullmatch(name) and m.type in ("u32", "i32") and not m.shape for name, m in integers.items()
    )
    has_subgroups = any(uses_subgroups(manifest.needs[variant.needs]) for variant in variants)
    if has_subgroups or not are_counts or not 0 < len(integers) <= len(_LARGEST_COUNTS):
        return {_SPARE: (0, 256)}
    largest = _LARGEST_COUNTS[len(integers) - 1]
    if len({variant.local_size for variant in variants}) > 1:
        largest = max(min(largest, int(min(math.prod(v.local_size) for v in variants) ** (1 / len(integers))) // 4), 1)
    return dict.fromkeys(map(str.lower, integers), (1, largest))


def _is_indexed_globally(folder: Path, variant: Variant) -> bool:
    """Then its one count is taken for the grid. Other shaders may be meant for a single workgroup, and race in two."""
    return "GlobalInvocationId" in Outline(read_module(folder, variant)).builtins


def _conditions(groups: Sequence[Sequence[Variant]]) -> list[str]:
    """What tells each group apart: one axis or macro if there is such, so that the file also serves later variants."""
    for table in ("axes", "defines"):
        for key in getattr(groups[0][0], table):
            values = [dict.fromkeys(repr(getattr(v, table).get(key)) for v in group) for group in groups]
            if sum(map(len, values)) == len({value for own in values for value in own}):
                return [f"variant.{table}.get({key!r}) in [{', '.join(own)}]" for own in values]
    return [f"variant.name in {[variant.name for variant in group]!r}" for group in groups]


def _indented(text: str, depth: int) -> str:
    return "".join(f"{'    ' * depth}{line}\n" for line in text.split("\n"))


def _case(manifest: Manifest, variant: Variant, varied: Container[str], size: str) -> Iterator[str]:
    interface, has_addresses = manifest.interfaces[variant.interface], uses_addresses(manifest.needs[variant.needs])
    members = [member for member in interface.push_constants if member.used]
    addresses = [member for member in members if has_addresses and member.type == "u64" and not member.shape]
    used = [binding for binding in interface.bindings if binding.used and binding.kind != "sampler"]
    written = [b for b in used if b.access != "read"]
    yield from ("return Case(", '    "first",', f"    {size},", "    args={")
    yield from (f"        {b.name!r}: {_inputs(b)}," for b in used if b not in written)
    for m in (member for member in members if member not in addresses):
        is_varied = m.name.lower() in varied and m.type[0] in "iu" and _SPARE not in varied
        yield f"        {m.name!r}: {m.name.lower() if is_varied else _value(m, 0)},"
    yield from ("    },", "    outputs={")
    yield from (f"        {b.name!r}: {_inputs(b)}," for b in written)
    yield from (f"        {m.name!r}: rng.standard_normal(N).astype(np.float32),  # an address" for m in addresses)
    yield "    },"
    if free := [c for c in interface.constants if c.name not in variant.constants]:
        shaping = {id: size for size, ids in reversed(variant.depends_on_host.items()) for id in ids}
        yield "    constants={"
        for c in free:
            note = f"  # shapes: {shaping[c.id].replace('_', ' ')}" if c.id in shaping else ""
            yield f"        {c.name or c.id!r}: {c.default!r},{note}"
        yield "    },"
    yield ")"


def _dtype(scalar: str) -> str:
    return _NUMPY.get(scalar) or f"np.{_KINDS[scalar[0]]}{scalar[1:]}"


def _scalar(binding: Binding) -> str:
    if binding.dimension:
        return IMAGE_FORMATS[binding.format].scalar if binding.format else binding.sampled_type
    return "u8" if binding.element == "struct" else binding.element


def _shape(binding: Binding) -> str:
    """Source text for an array's shape. A buffer of structs is given as bytes."""
    if binding.dimension:
        channels = IMAGE_FORMATS[binding.format].channels if binding.format else 4
        return repr((*[8] * IMAGE_AXES[binding.dimension], channels)) if is_image(binding) else f"(N, {channels})"
    last = binding.members[-1]
    if all(last.shape):
        return str(
            binding.min_bytes if binding.element == "struct" else max(binding.min_bytes * 8 // _bits(last.type), 1)
        )
    return f"{last.offset} + N * {last.strides[0]}".removeprefix("0 + ") if binding.element == "struct" else "N"


def _bits(scalar: str) -> int:
    if scalar == "bool":
        return 32
    return 8 if scalar.startswith("f8") else int(scalar.lstrip("bfiu"))


def _inputs(binding: Binding) -> str:
    """An array of descriptors takes a list."""
    return _input(binding) if binding.count == 1 else f"[{_input(binding)} for _ in range({binding.count or 1})]"


def _input(binding: Binding) -> str:
    """Source text for a binding's contents: member by member for a small block of fixed size, else a random array."""
    if binding.members and all(all(member.shape) for member in binding.members) and binding.min_bytes <= 256:
        return "{" + ", ".join(f"{m.name!r}: {_value(m, 0)}" for m in binding.members) + "}"
    scalar, shape = _scalar(binding), _shape(binding)
    if scalar[0] == "f" or scalar == "bf16":
        return f"rng.standard_normal({shape}).astype({_dtype(scalar)})"
    return f"rng.integers(0, {48 if scalar == 'u8' else 4}, {shape}).astype({_dtype(scalar)})"


def _value(member: Member, depth: int) -> str:
    """Source text for a member's value: 1, or 0 for an integer whose name suggests an offset."""
    if depth < len(member.shape):
        return f"[{_value(member, depth + 1)}] * {member.shape[depth]}"
    if member.members:
        return "{" + ", ".join(f"{m.name!r}: {_value(m, 0)}" for m in member.members) + "}"
    return "1.0" if "f" in member.type[:2] else "0" if "off" in member.name.lower() else "1"
