"""Reads results, and writes them as reports."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from shadergen.base.errors import ShadergenError, formatted
from shadergen.base.files import is_special, read_text, write_atomically
from shadergen.reports._html import html_page
from shadergen.reports._junit import junit_xml
from shadergen.reports._lcov import lcov
from shadergen.reports._sarif import sarif_json
from shadergen.tuning import Analysis, Benchmark
from shadergen.verify import Interrupted, Verification, stored_result

Result = Verification | Benchmark | Analysis


class ReportFiles(NamedTuple):
    html: Path | None = None
    junit: Path | None = None
    sarif: Path | None = None
    coverage: Path | None = None


def read_result(path: Path) -> Result:
    try:
        document = msgspec.json.decode(read_text(path, ShadergenError), type=dict)
        if "timings" in document:
            return msgspec.convert(document, Benchmark)
        if "seed" not in document:
            return msgspec.convert(document, Analysis)
        return stored_result(document)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ShadergenError(f"not the --json output of verify, run, bench or analyze: {error}", path=path) from None


@contextlib.contextmanager
def reporting(files: ReportFiles) -> Iterator[list[Result]]:
    """Writes the results that are put into the list. However the block ends, no earlier report stays in their place."""
    results: list[Result] = []
    unfinished = [_failure("shadergen was stopped before it could write this report")]
    # A stream takes only one report.
    write_reports(unfinished, ReportFiles(*(None if path and is_special(path) else path for path in files)))
    try:
        yield results
    except Interrupted as interrupted:
        results.append(interrupted.outcome)
        raise
    except ShadergenError as error:
        results.append(_failure(formatted(error)))
        raise
    except BaseException as error:
        results.append(_failure(f"shadergen was stopped: {error!r}"))
        raise
    finally:
        write_reports(results, files)


def _failure(problem: str) -> Verification:
    return Verification("shadergen", 0, [], problems=[problem])


def write_reports(results: Sequence[Result], files: ReportFiles) -> None:
    """One that cannot be written does not keep the others from it."""
    verifications = [result for result in results if isinstance(result, Verification)]
    measured = [result for result in results if not isinstance(result, Verification)]
    sarif: Callable[..., bytes] = partial(sarif_json, category=files.sarif.stem if files.sarif else "")
    with contextlib.ExitStack() as stack:
        for path, make in zip(files, (html_page, junit_xml, sarif, lcov), strict=True):
            if path:
                stack.callback(lambda path, make: write_atomically(path, make(verifications, measured)), path, make)
