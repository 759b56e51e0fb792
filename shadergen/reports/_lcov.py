"""Coverage in LCOV's format, which `genhtml` and most CI services read."""

from collections.abc import Iterator, Sequence

from shadergen.tuning import Analysis, Benchmark
from shadergen.verify import FileCoverage, Verification


def lcov(verifications: Sequence[Verification], measured: Sequence[Analysis | Benchmark]) -> bytes:
    files = [file for verification in verifications for file in verification.coverage]
    return "".join(f"{line}\n" for file in files for line in _record(file)).encode(errors="surrogateescape")


def _record(file: FileCoverage) -> Iterator[str]:
    yield from ("TN:", f"SF:{file.path}")
    for line, branch, arm, count in file.branches:
        yield f"BRDA:{line},{branch},{arm},{count if file.lines[line] else '-'}"
    yield from (f"BRF:{len(file.branches)}", f"BRH:{sum(branch.taken > 0 for branch in file.branches)}")
    yield from (f"DA:{line},{count}" for line, count in file.lines.items())
    yield from (f"LF:{len(file.lines)}", f"LH:{len(file.lines) - len(file.unreached)}", "end_of_record")
