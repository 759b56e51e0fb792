"""Chooses how to run a convolution: its shape class, how far to split its depth, and whether to pack or unfold.

Larger tiles reuse more, but there must be enough of them to fill a GPU. Splitting the depth makes more, and packing
makes each quicker, but both add a dispatch. So each way gets an estimate of its time, and the least wins.
The figures are fitted to layers of ResNet-50 and Stable Diffusion on an H200, which has 132 cores, and are untested
on other GPUs. Only their ratios matter.
"""

import math
from functools import lru_cache
from typing import NamedTuple

from shadergen.ops._splitting import possible_splits, summing_ns

_DISPATCH_NS, _TILE_NS = 2400, 300  # the fixed cost of each
_PACK_BYTES_PER_NS = 22  # for each core
_CONFLICT_NS = 0.00022  # for each multiplication, on one core
_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16)
_MIN_SPLIT_DEPTH = 96


class Schedule(NamedTuple):
    shape_class: str
    splits: int = 1
    packed: bool = False


class _Tile(NamedTuple):
    """A shape class's default tile. A core runs `resident` of them at once, in rounds."""

    shape_class: str
    rows: int
    pixels: int
    resident: int
    tile_ns: float  # for each tile and unit of depth
    round_ns: float  # for each round and unit of depth
    packed: bool = False


_THIN = _Tile("thin", 8, 128, 8, 5, 20)
_TINY = _Tile("tiny", 32, 16, 4, 4, 6)
_NARROW = _Tile("narrow", 32, 128, 3, 24, 20)
_TILED = (_Tile("small", 64, 32, 3, 13, 11.5), _Tile("large", 64, 128, 3, 45, 22))
_MATRIX = (
    _Tile("small", 64, 32, 3, 3.4, 8.1),
    _Tile("large", 64, 128, 2, 7.5, 15.5),
    _Tile("huge", 128, 128, 2, 11, 30),
)
_PACKED = (_Tile("large", 64, 128, 3, 3, 20, packed=True), _Tile("huge", 128, 128, 2, 10, 9.6, packed=True))


class MatrixProduct(NamedTuple):
    """A matrix product of (rows, depth) by (depth, pixels)."""

    rows: int
    depth: int
    pixels: int
    phases: int  # the number of such products
    operand_bytes: int
    scattered_weights: bool  # a row's weights are not neighbours in memory, as in a transposed convolution

    @property
    def outputs(self) -> int:
        return self.rows * self.pixels * self.phases


@lru_cache(maxsize=1024)
def fastest_schedule(product: MatrixProduct, cores: int, matrices: bool, can_pack: bool, can_split: bool) -> Schedule:
    """`matrices` says whether cooperative matrices may be used."""
    choices = possible_splits(_SPLITS, product.depth // _MIN_SPLIT_DEPTH if can_split else 1, product.outputs)
    candidates = [(tile, splits) for tile in _tiles(product, matrices, can_pack) for splits in choices]
    tile, splits = min(candidates, key=lambda candidate: _estimated_ns(product, cores, *candidate))
    return Schedule(tile.shape_class, splits, tile.packed)


def unfolding_pays(product: MatrixProduct, stride: int, cores: int, matrices: bool) -> bool:
    """Gathering slows down as the stride shares more factors with 32, and each tile of rows gathers again."""
    inputs = product.depth * product.pixels
    conflicts = math.gcd(stride, 32) + (2 if matrices else 0)
    saved_ns = inputs * product.rows * conflicts * _CONFLICT_NS / cores
    return saved_ns > _DISPATCH_NS + 8 * inputs / (_PACK_BYTES_PER_NS * cores)


def _tiles(product: MatrixProduct, matrices: bool, can_pack: bool) -> tuple[_Tile, ...]:
    """The tiles worth an estimate. Few rows, little depth or a small output settle the class without one.

    The thin class takes the direct path, whose arithmetic is float32 whatever the precision.
    """
    rows, depth = product.rows, product.depth
    if rows <= 8 or rows * depth <= 1024 or depth <= 8:
        return (_THIN,)
    if rows <= 32:
        return (_TINY if product.outputs < 2**18 else _NARROW,)
    if product.outputs < 2**17 and depth < 256:
        return (_TINY,)
    if not matrices:
        return _TILED
    unpacked = tuple(tile for tile in _MATRIX if tile.shape_class != "huge" or not product.scattered_weights)
    return unpacked + _PACKED if can_pack else unpacked


def _estimated_ns(product: MatrixProduct, cores: int, tile: _Tile, splits: int) -> float:
    tiles = math.ceil(product.rows / tile.rows) * math.ceil(product.pixels / tile.pixels) * product.phases * splits
    tiles_per_core = math.ceil(tiles / cores)
    ns_per_depth = tiles_per_core * tile.tile_ns + math.ceil(tiles_per_core / tile.resident) * tile.round_ns
    if product.scattered_weights and not tile.packed:
        ns_per_depth *= 1 + 16 / tile.pixels  # they load one by one, which only a wide tile repays
    total = product.depth / splits * ns_per_depth + tiles_per_core * _TILE_NS
    if splits > 1:
        total += _DISPATCH_NS + summing_ns(product.outputs, splits, cores)
    if tile.packed:
        total += _DISPATCH_NS + product.operand_bytes / (_PACK_BYTES_PER_NS * cores)
    return total
