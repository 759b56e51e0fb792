"""Reads results, and writes them as reports."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from shadergen.base.errors import ShadergenError
from shadergen.base.files import read_text, write_atomically
from shadergen.reports._html import html_page
from shadergen.reports._junit import junit_xml
from shadergen.tuning import Benchmark
from shadergen.verify import Verification


def read_result(path: Path) -> Verification | Benchmark:
    try:
        document = msgspec.json.decode(read_text(path, ShadergenError), type=dict)
        if "timings" in document:
            return msgspec.convert(document, Benchmark)
        return msgspec.convert(document, Verification)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ShadergenError(f"not the output of verify --json or bench --json: {error}", path=path) from None


def write_reports(results: Sequence[Verification | Benchmark], html: Path | None, junit: Path | None = None) -> None:
    verifications = [result for result in results if isinstance(result, Verification)]
    if html:
        benchmarks = [result for result in results if isinstance(result, Benchmark)]
        write_atomically(html, html_page(verifications, benchmarks).encode(errors="replace"))
    if junit:
        write_atomically(junit, junit_xml(verifications))
