"""Which lines and branches were reached, from the ways that invocations took through unoptimised modules."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path

from shadergen.base.files import relative_path
from shadergen.generate import DebugBuild
from shadergen.spirv import Instruction, Module
from shadergen.verify.results._types import Branch, FileCoverage

Line = tuple[str, int]  # a path, and a line's number
Counts = Mapping[tuple[int, int], int]  # as `Visits.counts` gives them
_Own = tuple[int, ...]  # a line as the module names it
_NO_CODE = ("OpLabel", "OpVariable", "OpFunction", "OpFunctionParameter", "OpFunctionEnd", "OpPhi", "OpUnreachable")


class Coverage:
    """A line counts as reached if any variant reached it."""

    def __init__(self) -> None:
        self._lines: Counter[Line] = Counter()
        self._branches: Counter[tuple[Line, int, int]] = Counter()  # with which branch of the line, and which arm
        self._whole: set[Line] = set()  # those of which a variant reached all the code
        self._sources: dict[str, dict[_Own, Line]] = {}  # by variant

    def add(self, name: str, debug: DebugBuild, counts: Counts) -> None:
        """With no counts, it only learns what lines the variant has."""
        if not debug.unoptimized:
            return
        blocks, arms, files = _map_of(debug.unoptimized)
        if name not in self._sources:
            self._sources[name] = {}
            for own in blocks:
                found = debug.source_line(files[own[0]], own[1])
                if found and (found.text or "").strip().strip("{};"):  # a function's closing brace has its return
                    self._sources[name][own] = found.path, found.number
        sources, own_counts = self._sources[name], dict[Line, int]()
        for own, line in sources.items():
            own_counts[line] = max(own_counts.get(line, 0), *(counts.get((site, 0), 0) for site in blocks[own]))
            if all(counts.get((site, 0)) for site in blocks[own]):
                self._whole.add(line)
        self._lines.update(own_counts)
        for own, branch, arm, way in arms:
            if own in sources:
                self._branches[sources[own], branch, arm] += counts.get(way, 0)

    def unreached_in(self, name: str) -> set[Line]:
        return {line for line in self._sources.get(name, {}).values() if not self._lines[line]}

    def not_wholly_reached_in(self, name: str) -> set[Line]:
        return set(self._sources.get(name, {}).values()) - self._whole

    def files(self, root: Path, *, with_counts: bool) -> list[FileCoverage]:
        """Without counts, a line that was reached has 1, and there are no branches."""
        found = {
            path: FileCoverage(relative_path(path, root), path) for path in sorted({path for path, _ in self._lines})
        }
        for (path, number), count in sorted(self._lines.items()):
            found[path].lines[number] = count if with_counts else min(count, 1)
        for ((path, number), branch, arm), count in sorted(self._branches.items()) if with_counts else ():
            found[path].branches.append(Branch(number, branch, arm, count))
        return list(found.values())


@lru_cache(maxsize=512)
def _map_of(spirv: bytes) -> tuple[dict[_Own, set[int]], list[tuple[_Own, int, int, tuple[int, int]]], dict[int, str]]:
    """The blocks that each line has code in, by their first sites; the arms of its branches; and the files' names."""
    module, blocks, arms = Module(spirv), defaultdict[_Own, set[int]](set), []
    seen: Counter[_Own] = Counter()
    for body in _reachable_blocks(module):
        for i in body:
            if i.line and i.op not in _NO_CODE and not _is_made_up(module, i):
                blocks[i.line].add(body[0].site - 1)
        if (last := body[-1]).line and len(labels := _targets(module, last)) > 1:
            arms += [(last.line, seen[last.line], arm, (last.site, label)) for arm, label in enumerate(labels)]
            seen[last.line] += 1
    return blocks, arms, {own[0]: module.text_of(own[0]) for own in blocks}


def _is_made_up(module: Module, i: Instruction) -> bool:
    """After `a ? b : c`, the load of the result has the line of `c`. And debug information is no code."""
    if i.op == "OpLoad":
        return i.args[0] not in module.names and module.definitions[i.args[0]].op == "OpVariable"
    return i.op == "OpExtInst" and i.args[0] in module.debug_sets


def _targets(module: Module, i: Instruction) -> list[int]:
    if i.op == "OpSwitch":
        return list(dict.fromkeys([*(label for _, label in module.switch_cases(i)), i.args[1]]))
    return list({"OpBranch": i.args, "OpBranchConditional": i.args[1:3]}.get(i.op, ()))


def _reachable_blocks(module: Module) -> Iterator[list[Instruction]]:
    """Each without its label. A compiler leaves a block that nothing leads to after a `return` or a `break`."""
    bodies, waiting, body = dict[int, list[Instruction]](), list[int](), list[Instruction]()
    is_first = False
    for i in module.body:
        if i.op == "OpLabel":
            body = bodies[i.result] = []
            waiting += [i.result] * is_first
            is_first = False
        elif i.op == "OpFunction":
            is_first = True
        elif i.op not in ("OpFunctionParameter", "OpFunctionEnd"):
            body.append(i)
        if i.op in ("OpReturn", "OpReturnValue", "OpUnreachable", "OpBranch", "OpBranchConditional", "OpSwitch"):
            body = []
    reached = set[int]()
    while waiting:
        if (label := waiting.pop()) not in reached:
            reached.add(label)
            waiting += _targets(module, bodies[label][-1])
    return (body for label, body in bodies.items() if label in reached)
