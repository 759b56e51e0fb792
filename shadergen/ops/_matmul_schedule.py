"""Chooses how to run matmul_q: in one fused dispatch, or after quantize with one of matmul_q's shape classes.

Each way gets an estimate of the time that its busiest core takes, and the least wins. The figures are fitted to
weights from 128 by 896 to 128256 by 2048 on an H100, which has 132 cores, and are untested on other GPUs. Only their
ratios matter.
"""

import itertools
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from shadergen.ops._splitting import possible_splits, summing_ns

_DISPATCH_NS = 2900  # of one that does next to nothing
MAX_FUSED_TOKENS = 16  # each count costs a pipeline
_MAX_DOT_TOKENS = 4  # so few take the dot-product path, which reads the weights at memory speed
_MAX_TURNS = 8  # the fused kernel unrolls them
_SPLITS = (1, 2, 3, 4, 6, 8)
_MIN_SPLIT_DEPTH = 512


class QuantizedProduct(NamedTuple):
    """`m` tokens by `n` rows of `k` weights, whose codes have `bits` bits."""

    m: int
    n: int
    k: int
    bits: int

    @property
    def row_pieces(self) -> int:
        """An invocation reads weights in pieces of 16 bytes."""
        return self.k * self.bits // 128


class Capacity(NamedTuple):
    """What a device offers. The last two are for one workgroup."""

    cores: int
    threads: int
    shared_bytes: int


class Schedule(NamedTuple):
    """How matmul_q runs on activations that are already quantized."""

    ns: float
    shape_class: str
    splits: int = 1  # the workgroups that share the k of one tile
    threads: int = 128  # on the dot-product path


class FusedSchedule(NamedTuple):
    """The constants of matmul_q_fused, which explains them."""

    threads: int
    tokens: int
    span: int
    rows: int
    row_groups: int

    @property
    def constants(self) -> dict[str, int]:
        return {name.upper(): value for name, value in self._asdict().items()}


class _Tile(NamedTuple):
    """A shape class's default tile, which takes k in steps of `step`. A core runs `resident` at once, in rounds."""

    shape_class: str
    tokens: int
    rows: int
    step: int
    resident: int
    tile_ns: float  # for each tile and unit of k
    round_ns: float  # for each round and unit of k


_TILES = (
    _Tile("batch16", 16, 16, 512, 2, 0.76, 0.18),
    _Tile("batch16_wide", 16, 64, 256, 2, 1.77, 1.23),
    _Tile("batch32_narrow", 32, 16, 512, 2, 1.08, 0.33),
    _Tile("batch32", 32, 32, 256, 2, 1.61, 0.65),
    _Tile("batch32_wide", 32, 64, 256, 2, 2.39, 1.43),
    _Tile("batch48", 48, 64, 128, 2, 3.18, 2.06),
    _Tile("batch64", 64, 32, 256, 1, 3.62, 0),
    _Tile("batch64_wide", 64, 64, 256, 1, 5.54, 0),
    _Tile("batch96", 96, 64, 128, 2, 5.43, 2.5),
    _Tile("batch128", 128, 64, 128, 2, 6.23, 3.27),
    _Tile("many", 128, 128, 128, 1, 15.56, 0),
)
_ROUND_NS, _OUTPUT_NS = 330, 0.11  # to start a round of tiles, and to store one output


class _FusedCosts(NamedTuple):
    """In nanoseconds. A *wait* counts once for a core, and the others for each of its invocations."""

    share: float  # to quantize eight values
    turn_wait: float
    load: float  # of a piece
    team_load: float  # what a team's load costs beyond its pieces, as it starts and ends within lines of the cache
    multiply: float  # a piece by a token, for weights of one bit
    multiply_wait: float
    sum: float  # a token's, over a team
    shared_sum_wait: float  # for a team of several subgroups


_FROM_CACHE = _FusedCosts(0.47, 123, 0.157, 0, 0.42, 25, 0.018, 188)
_FROM_MEMORY = _FusedCosts(0.036, 154, 0.575, 0.77, 0.15, 27, 0.081, 35)
_CACHE_BYTES = 220_000  # for each core: larger weights come from memory


def _ceil_div(a: int, b: int) -> int:
    return -(-a // b)


@lru_cache(maxsize=1024)
def fastest_schedule(product: QuantizedProduct, capacity: Capacity, can_split: bool = False) -> Schedule:
    if product.m <= _MAX_DOT_TOKENS:
        return _dot_schedule(product, capacity)
    choices = possible_splits(_SPLITS, product.k // _MIN_SPLIT_DEPTH if can_split else 1, product.m * product.n)
    return min(
        Schedule(_matrix_ns(product, capacity.cores, tile, splits), tile.shape_class, splits)
        for tile, splits in itertools.product(_TILES, choices)
    )


def _dot_schedule(product: QuantizedProduct, capacity: Capacity) -> Schedule:
    """A quarter of a workgroup splits a row. It grows while the cores have room, or each takes two turns."""
    (m, n, k, bits), pieces = product, product.row_pieces
    group_rows, core_threads = (8, 1024) if m == 1 and bits > 2 else (16, 512)
    room = capacity.cores * core_threads // _ceil_div(n, group_rows)
    # With no subgroups, each invocation passes up to 16 sums through shared memory.
    sizes = [threads for threads in (256, 512) if threads <= min(capacity.threads, capacity.shared_bytes // 64)]
    threads = max([128, *(size for size in sizes if pieces >= size // 4 * (0.7 if size <= room else 2))])
    if room < 128 and _ceil_div(pieces, 16) in (1, 3):  # half of a larger team would idle in its last turn
        threads = 64
    ns = 1.25 * _DISPATCH_NS + n * (0.22 * pieces + 0.0056 * m * k) / capacity.cores
    return Schedule(ns, "token" if m == 1 else "few", threads=threads)


def _matrix_ns(product: QuantizedProduct, cores: int, tile: _Tile, splits: int) -> float:
    m, n, k, bits = product
    tiles = _ceil_div(_ceil_div(m, tile.tokens) * _ceil_div(n, tile.rows) * splits, cores)
    rounds, steps = _ceil_div(tiles, tile.resident), _ceil_div(k, tile.step * splits)
    step_ns = tile.step * (tiles * tile.tile_ns + rounds * tile.round_ns) * (0.93 + 0.018 * bits)
    total = _DISPATCH_NS + rounds * _ROUND_NS + steps * step_ns + tiles * tile.tokens * tile.rows * _OUTPUT_NS
    if splits > 1:
        total += _DISPATCH_NS + summing_ns(m * n, splits, cores)
    return total


@lru_cache(maxsize=1024)
def fastest_fused_schedule(product: QuantizedProduct, capacity: Capacity, wave: int) -> FusedSchedule | None:
    """None if two dispatches are quicker. `wave` is that of the device's variant."""
    schedules, cores = list(_fused_schedules(product, capacity, wave)), capacity.cores
    separate_ns = _DISPATCH_NS + fastest_schedule(product, capacity).ns  # this too is for weights in the cache
    if all(_fused_ns(product, cores, each, _FROM_CACHE) >= separate_ns for each in schedules):
        return None
    costs = _FROM_CACHE if 16 * product.n * product.row_pieces <= cores * _CACHE_BYTES else _FROM_MEMORY
    return min(schedules, key=lambda each: _fused_ns(product, cores, each, costs))


def _fused_schedules(product: QuantizedProduct, capacity: Capacity, wave: int) -> Iterator[FusedSchedule]:
    m, n, k, _ = product
    sizes = [threads for threads in (256, 512) if threads <= capacity.threads] or [128]
    for threads, tokens, span, rows in itertools.product(sizes, (1, 2, 3, 4, 8), (16, 32, 64, 128, 256), (2, 4)):
        sums, lanes = tokens * rows, wave or 1
        resident = (1024 if sums <= 2 else 512 if sums <= 16 else 256) // threads  # as far as registers allow
        shared_bytes = tokens * k * 9 // 8 + 4 * (threads // lanes * sums if span > lanes else 1)
        is_too_large = span > threads or shared_bytes > capacity.shared_bytes or not resident
        if is_too_large or tokens >= 2 * m or product.row_pieces > span * _MAX_TURNS:
            continue
        for groups in (capacity.cores, capacity.cores * resident):
            row_groups = min(_ceil_div(n, threads // span * rows), max(groups // _ceil_div(m, tokens), 1))
            yield FusedSchedule(threads, tokens, span, rows, row_groups)


def _fused_ns(product: QuantizedProduct, cores: int, schedule: FusedSchedule, costs: _FusedCosts) -> float:
    (m, n, k, bits), (threads, tokens, span, rows, row_groups) = product, schedule
    core_threads = threads * _ceil_div(_ceil_div(m, tokens) * row_groups, cores)
    passes, turns = _ceil_div(n, threads // span * rows * row_groups), _ceil_div(product.row_pieces, span)
    quantize_ns = core_threads * costs.share * _ceil_div(tokens * k, 8 * threads)
    load_ns = costs.turn_wait + rows * core_threads * (costs.load + costs.team_load / span)
    multiply_ns = rows * tokens / bits * (costs.multiply_wait + core_threads * costs.multiply)
    sum_ns = tokens * core_threads * costs.sum + (costs.shared_sum_wait if span > 32 else 0)
    return _DISPATCH_NS + quantize_ns + passes * (turns * (load_ns + multiply_ns) + sum_ns)
