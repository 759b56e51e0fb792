"""Results as SARIF 2.1.0, from which a code host marks the lines of a pull request."""

import posixpath
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

import msgspec

from shadergen import __version__
from shadergen.base.errors import listed
from shadergen.base.files import sha256
from shadergen.findings import KINDS, Finding, Place
from shadergen.tuning import Analysis, Benchmark
from shadergen.verify import SharedFinding, Verification, shared_failures, shared_findings

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"


def _text(text: str) -> dict[str, str]:
    """Brackets would make a link."""
    return {"text": text.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")}


def _location(place: Finding | Place, folder: str, variant: str) -> dict[str, Any]:
    """Code hosts refuse a result that has no file, so a module with no source stands for one."""
    path = posixpath.normpath(posixpath.join(folder, place.file)) if place.file else f"{variant}.spv"
    physical: dict[str, Any] = {"artifactLocation": {"uri": quote(path, errors="replace")}}
    if place.line:
        physical["region"] = {"startLine": place.line} | ({"snippet": {"text": place.source}} if place.source else {})
    return {"physicalLocation": physical, "logicalLocations": [{"name": variant, "kind": "module"}]}


def _result(shared: SharedFinding, folder: str) -> dict[str, Any]:
    finding, variant = shared.finding, shared.variants[0]
    lines = [finding.message, *([f"at {finding.instruction}"] if finding.instruction else [])]
    lines += [f"in {listed(shared.variants, 3)}, {shared.where}", *filter(None, [finding.replay])]
    anchors = sorted(repr(place.anchor and place.anchor.lasting) for place in (finding, finding.other) if place)
    identity = finding.kind, finding.cause, finding.names, anchors, "" if finding.anchor else variant
    result = {
        "ruleId": finding.kind,
        "level": finding.severity,
        "message": _text("\n".join(lines)),
        "locations": [_location(finding, folder, variant)],
        "partialFingerprints": {"shadergen/v1": sha256(repr(identity).encode(errors="replace"))[:32]},
    }
    if others := [other for other in finding.others if other.file]:
        result["relatedLocations"] = [
            _location(other, folder, variant) | {"id": id, "message": _text(f"here {other.role}")}
            for id, other in enumerate(others, 1)
        ]
    return result


def _notifications(verification: Verification) -> Iterator[str]:
    """What fails the command, and is no finding."""
    yield from verification.problems
    yield from (f"{listed(names, 3)}: {runs[0].reason}" for names, runs in shared_failures(verification.variants))
    for variant in verification.variants:
        if variant.status != "failed" and (objection := variant.objection(strict=verification.strict)):
            yield f"{variant.name}: {objection}"


def sarif_json(verifications: Sequence[Verification], measured: Sequence[Analysis | Benchmark], category: str) -> bytes:
    """One run holds them all, so that a finding of several shards or devices shows once.

    GitHub refuses two files of one category in an upload.
    """
    folders = {verification.folder: list[Any]() for verification in verifications}
    for verification in verifications:
        folders[verification.folder] += verification.variants
    problems = [text for verification in verifications for text in _notifications(verification)]
    for result in measured:
        problems += [
            *result.problems(),
            *(f"{v.variant}: {failure}" for v in result.verdicts() for failure in v.failures),
        ]
    notes = [{"level": "error", "message": _text(text)} for text in dict.fromkeys(problems)]
    rules = [{"id": kind, "shortDescription": {"text": meaning}} for kind, meaning in KINDS.items()]
    run = {
        "automationDetails": {"id": f"shadergen-{category}/"},
        "tool": {"driver": {"name": "shadergen", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": not problems, "toolExecutionNotifications": notes}],
        "results": [
            _result(shared, folder) for folder, variants in folders.items() for shared in shared_findings(variants)
        ],
    }
    return msgspec.json.format(msgspec.json.encode({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})) + b"\n"
