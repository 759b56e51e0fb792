"""A deep product may have too few tiles to fill a GPU. Several workgroups then share each, and conv_sum adds up."""

from collections.abc import Sequence

from shadergen.ops._library import bundled_kernel
from shadergen.runtime import Buffer, Library

_MAX_PARTIAL_SUMS = 2**24  # 64 MiB of scratch memory
_SUM_BYTES_PER_NS = 15  # for each core


def possible_splits(choices: Sequence[int], most: int, outputs: int) -> list[int]:
    """1 is always among them."""
    most = min(most, _MAX_PARTIAL_SUMS // max(outputs, 1))
    return [splits for splits in choices if splits == 1 or splits <= most]


def summing_ns(outputs: int, splits: int, cores: int) -> float:
    """Without the fixed cost of a dispatch."""
    return 4 * outputs * (splits + 1) / (_SUM_BYTES_PER_NS * cores)


def partial_sums(lib: Library, dst: Buffer, splits: int) -> Buffer:
    """What the product writes to. If it is not split, that is `dst` itself."""
    return lib.device.empty((splits, dst.size), dst.dtype) if splits > 1 else dst


def add_partial_sums(lib: Library, sums: Buffer, dst: Buffer, splits: int) -> None:
    if splits > 1:
        bundled_kernel(lib, "conv_sum", SPLITS=splits)(dst.size, src=sums, dst=dst, size=dst.size)
