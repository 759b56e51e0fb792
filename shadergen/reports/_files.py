"""Reads results, and writes them as reports."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from shadergen.base.errors import ShadergenError, formatted
from shadergen.base.files import is_special, read_text, write_atomically
from shadergen.reports._html import html_page
from shadergen.reports._junit import junit_xml
from shadergen.tuning import Analysis, Benchmark
from shadergen.verify import Interrupted, Verification, stored_result

Result = Verification | Benchmark | Analysis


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
def reporting(html: Path | None, junit: Path | None) -> Iterator[list[Result]]:
    """Writes the results that are put into the list. However the block ends, no earlier report stays in their place."""
    results: list[Result] = []
    page, xml = (None if path and is_special(path) else path for path in (html, junit))  # a stream takes one report
    unfinished = [_failure("shadergen was stopped before it could write this report")]
    try:
        write_reports(unfinished, page)
    finally:
        write_reports(unfinished, None, xml)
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
        write_reports(results, html, junit)


def _failure(problem: str) -> Verification:
    return Verification("shadergen", 0, [], problems=[problem])


def write_reports(results: Sequence[Result], html: Path | None, junit: Path | None = None) -> None:
    verifications = [result for result in results if isinstance(result, Verification)]
    measured = [result for result in results if not isinstance(result, Verification)]
    if html:
        write_atomically(html, html_page(verifications, measured).encode(errors="replace"))
    if junit:
        write_atomically(junit, junit_xml(verifications, measured))
