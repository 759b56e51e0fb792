"""Arranges findings and coverage by source file, for the HTML page."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from shadergen.verify import SharedFinding, Verification, shared_findings

NO_FILE = "(no source file)"


@dataclass
class SourceFile:
    name: str
    lines: list[str] = field(default_factory=list)  # if a result has its text
    findings: list[tuple[int, SharedFinding]] = field(default_factory=list)  # each with its number on the page
    marks: dict[int, list[tuple[int, str, str]]] = field(default_factory=lambda: defaultdict(list))  # by line
    reached: dict[int, bool] = field(default_factory=dict)  # by each line that has code

    @property
    def unreached(self) -> set[int]:
        return {line for line, is_reached in self.reached.items() if not is_reached}


def by_file(verifications: Sequence[Verification]) -> list[SourceFile]:
    """The files that have something to show, those with errors first. A mark is a finding's number, class and words."""
    files: dict[str, SourceFile] = {}

    def file(name: str) -> SourceFile:
        return files.setdefault(name, SourceFile(name))

    for verification in verifications:
        for name, text in verification.sources.items():
            file(name).lines = text.removesuffix("\n").split("\n")
        for covered in verification.coverage:
            reached = file(covered.file).reached
            reached.update({line: reached.get(line, False) or count > 0 for line, count in covered.lines.items()})
    variants = [variant for verification in verifications for variant in verification.variants]
    for number, shared in enumerate(shared_findings(variants), 1):
        finding = shared.finding
        file(finding.file or NO_FILE).findings.append((number, shared))
        marks = [
            (finding.severity, f"{finding.severity}: {finding.kind}"),
            *(("note", f"here {other.role}") for other in finding.others),
        ]
        for place, (kind, words) in zip(finding.places, marks, strict=True):
            if place.file and place.line:
                file(place.file).marks[place.line].append((number, kind, words))

    def order(file: SourceFile) -> tuple[str, str]:
        return min((shared.finding.severity for _, shared in file.findings), default="~"), file.name

    return sorted((file for file in files.values() if file.findings or file.marks or file.unreached), key=order)
