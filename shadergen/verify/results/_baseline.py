"""A baseline: the findings that a project knows of, so that only new ones fail. docs/ci.md describes the file."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

import msgspec
import tomli
import tomli_w
from msgspec import Struct
from msgspec.structs import replace

from shadergen.base.errors import ArgumentError
from shadergen.base.files import read_text, write_atomically
from shadergen.findings import Anchor, Finding, Severity
from shadergen.verify.results._evidence import Evidence

FORMAT = 1
Command = Literal["verify", "run"]
# After an endless loop the rest of the dispatch went unchecked, so knowing of it cannot make a run pass.
_NEVER_KNOWN = "endless"
_HEADER = "# Findings that shadergen counts as known. Delete an entry to make it fail again.\n"


class Entry(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    kind: str
    severity: Severity
    found_by: Command
    kernel: str = ""  # it tells the entries that have no place apart, and says which ones a partial run can judge
    cause: str = ""
    names: tuple[str, ...] = ()
    places: tuple[Anchor, ...] = ()
    message: str = ""  # only for people

    @property
    def identity(self) -> tuple[object, ...]:
        """All but what may differ for the same fault."""
        places = sorted((p.file, "".join(p.source.split()), p.module, p.site) for p in self.places)
        return self.kind, self.cause, self.names, tuple(places), "" if places else self.kernel

    def covers(self, seen: "Entry") -> bool:
        """Of two entries with one identity. A line that stood twice in its file is told by the one before it."""
        before = {(place.source, place.after) for place in seen.places}
        is_there = all((place.source, place.after) in before for place in self.places if place.after)
        return is_there and self.severity <= seen.severity  # "error" comes before "warning"

    def __str__(self) -> str:
        place = next(iter(self.places), Anchor())
        if place.file:
            return f"{self.kind} in {place.file} at `{place.source}`"
        return f"{self.kind} in module {place.module}" if place.module else f"{self.kind} in {self.kernel}"


class _File(Struct, forbid_unknown_fields=True):
    format: int
    finding: list[Entry] = []


def _entry(finding: Finding, kernel: str, command: Command) -> Entry:
    """A limit's numbers are those of one GPU, and the outputs that a deviation spoils are those of one case."""
    cause = re.sub(r"(?<![\w\[])\d+", "N", finding.cause) if finding.kind == "limit" else finding.cause
    names = () if finding.kind == "portability" else finding.names
    places = tuple(dict.fromkeys(place.anchor for place in (finding, finding.other) if place and place.anchor))
    return Entry(finding.kind, finding.severity, command, kernel, cause, names, places, finding.message)


def _as_stored(entry: Entry) -> Entry:
    places = (replace(place, after=place.after * place.is_repeated, is_repeated=False) for place in entry.places)
    return replace(entry, places=tuple(places))


class Baseline:
    """With `updates`, a file that is not there yet is empty."""

    def __init__(self, path: Path, command: Command, *, updates: bool) -> None:
        self._path, self._command, self._updates = path, command, updates
        entries = [] if updates and not path.exists() else _read(path)
        self._occurred, self._unused = list[Entry](), defaultdict[object, list[Entry]](list)  # by identity
        for entry in sorted(entries, key=lambda entry: not any(place.after for place in entry.places)):
            self._unused[entry.identity].append(entry)

    def excuse(self, evidence: Iterable[Evidence]) -> None:
        """Moves the findings that it knows to `Evidence.known`. When it updates the file, it knows them all."""
        for seen, findings in sorted(self._occurrences(evidence), key=lambda occurrence: occurrence[0].severity):
            if match := next((entry for entry in self._unused[seen.identity] if entry.covers(seen)), None):
                self._unused[seen.identity].remove(match)
            if match or self._updates:
                old = match or seen
                severity = min(seen.severity, old.severity)
                kept = replace(_as_stored(seen), message=old.message, found_by=old.found_by, severity=severity)
                self._occurred.append(kept)
                for owner, finding in findings:
                    owner.known.append(finding)
                    owner.findings = [other for other in owner.findings if other is not finding]

    def finish(self, was_tried: Callable[[Entry], bool]) -> list[str]:
        """Gives the entries that were tried, and did not occur. When it updates the file, it drops them instead."""
        rest = [entry for entries in self._unused.values() for entry in entries]
        gone = [entry for entry in rest if entry.found_by == self._command and was_tried(entry)]
        if not self._updates:
            return list(map(str, gone))
        self._write([*self._occurred, *(entry for entry in rest if entry not in gone)])
        return []

    def _occurrences(self, evidence: Iterable[Evidence]) -> list[tuple[Entry, list[tuple[Evidence, Finding]]]]:
        """Each fault once, with all the findings that tell of it. It is an error if any of them is."""
        found: dict[object, tuple[Entry, list[tuple[Evidence, Finding]]]] = {}
        for owner in evidence:
            for finding in (finding for finding in owner.not_allowed() if finding.kind != _NEVER_KNOWN):
                seen = _entry(finding, owner.kernel, self._command)
                key = (
                    seen.identity,
                    frozenset(p.line for p in (finding, finding.other) if p and p.anchor and p.anchor.file),
                )
                first, findings = found.get(key, (seen, []))
                found[key] = min(first, seen, key=lambda entry: entry.severity), [*findings, (owner, finding)]
        return list(found.values())

    def _write(self, entries: list[Entry]) -> None:
        entries.sort(key=lambda entry: (str(entry), repr(entry.identity), repr(entry.places)))
        tables = (f"\n[[finding]]\n{_table(entry)}" for entry in entries)
        write_atomically(self._path, f"{_HEADER}format = {FORMAT}\n{''.join(tables)}".encode(errors="replace"))


def _table(entry: Entry) -> str:
    """Each place stands on one line."""
    fields = msgspec.to_builtins(entry)
    places = [", ".join(tomli_w.dumps(place).split("\n")[:-1]) for place in fields.pop("places", ())]
    names = ", ".join(tomli_w.dumps({"n": name})[4:-1] for name in fields.pop("names", ()))
    text = tomli_w.dumps(fields)
    if names:
        text += f"names = [{names}]\n"
    if places:
        text += "places = [\n" + "".join(f"    {{ {place} }},\n" for place in places) + "]\n"
    return text


def _read(path: Path) -> list[Entry]:
    if not path.exists():
        raise ArgumentError("there is no such baseline", path=path, hint="add --update-baseline to write it")
    try:
        data = tomli.loads(read_text(path, ArgumentError))
        if isinstance(format := data.get("format"), int) and format > FORMAT:
            message = f"format {format} is newer than this shadergen reads (format {FORMAT})"
            raise ArgumentError(message, path=path, hint="upgrade shadergen")
        return msgspec.convert(data, _File).finding if data else []
    except (tomli.TOMLDecodeError, msgspec.ValidationError) as error:
        hint = "mend it, or delete it and write it again with --update-baseline"
        raise ArgumentError(
            f"not a baseline: {error}", path=path, line=getattr(error, "lineno", None), hint=hint
        ) from None
