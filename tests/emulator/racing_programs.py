"""Seeded random programs that pass one variable between invocations, with synchronization that is often a little wrong.

A program is a list of steps. It gives both its GLSL and its operations for `memory_model`. A reader waits for the value
that it is meant to see, so the verdict does not hang on the schedule.
"""

import random
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple

from memory_model import Execution, Glsl450Execution, GlslIdiomExecution, Invocation, Operation, Scope

WORKGROUPS, SUBGROUPS, WIDTH = 3, 2, 4
WORDS = 64  # in the buffer and in shared memory. Word 0 is the variable; the rest are flags.
EVERYONE = [Invocation(w, s, lane) for w in range(WORKGROUPS) for s in range(SUBGROUPS) for lane in range(WIDTH)]
SCOPES = (Scope.SUBGROUP, Scope.WORKGROUP, Scope.DEVICE)
STORAGES = ("buffer", "shared")
# A program has at most one of these, so that nothing else gives its race away. Many do no harm.
FLAWS = (
    "no hand-over",
    "access scope",
    "private",
    "fence scope",
    "fence side",
    "no fence",
    "storage class",
    "no flush",
    "barrier scope",
    "flag scope",
    "relaxed flag",
    "store in a release sequence",
)


class Step(NamedTuple):
    """One instruction, which these invocations of one workgroup execute together."""

    invocations: list
    operation: Operation
    value: int = 0  # that it stores, adds up to or waits for
    waits: bool = False


def instance(invocation, scope):
    return [other for other in EVERYONE if other.instance(scope) == invocation.instance(scope)]


def common_scope(a, b):
    return next(scope for scope in Scope if a.instance(scope) == b.instance(scope))


class Program:
    def __init__(self, seed, vulkan_model, atomics):
        self.seed, self.vulkan_model, self._atomics = seed, vulkan_model, atomics
        self._rng = rng = random.Random(seed)
        self.steps, self._flags, self._values = [], 0, 0
        self._planned, self.flaw = rng.choice(FLAWS), None
        self._storage = rng.choice(["buffer", "buffer", "buffer", "shared"])
        self._spread = Scope(rng.choice([1, 2, 2] + [3] * 6 * (atomics and self._storage == "buffer")))
        # Either the accesses make the variable available and visible, or the releases and acquires do.
        self._flushes = vulkan_model and rng.random() < 0.6
        self._reverses_subgroups = atomics and rng.random() < 0.25
        self._compose()

    def _slips(self, flaw):
        slips = flaw == self._planned and not self.flaw and self._rng.random() < 0.6
        self.flaw = flaw if slips else self.flaw
        return slips

    def _scope(self, needed, flaw):
        if needed > Scope.SUBGROUP and self._slips(flaw):
            return Scope(needed - 1)
        return self._rng.choice([needed] * 4 + list(SCOPES[needed - 1 :]))

    def _compose(self):
        """Each access follows a hand-over from those before it that it conflicts with, unless that is forgotten."""
        rng = self._rng
        candidates = instance(rng.choice(EVERYONE), self._spread)
        # Vulkan does not promise that a later workgroup runs while an earlier one waits.
        actors = sorted(rng.choices(candidates, k=rng.choice([2, 2, 2, 3, 3, 4])), key=lambda actor: actor.workgroup)
        writes = [rng.random() < 0.4 for _ in actors]
        writes[rng.choice([0, 0, -1])] = True
        # With both atomic reads and atomic writes, the variable would itself be a flag, whose value the schedule decides.
        atomic_kind = rng.choice([True, False, None, None]) if self._atomics else None
        earlier = []
        for actor, is_write in zip(actors, writes, strict=True):
            for other, wrote in earlier:
                if (wrote or is_write) and not self._slips("no hand-over"):
                    self._connect(other, actor)
            self._access(actor, is_write, is_write == atomic_kind and rng.random() < 0.7)
            earlier = [(actor, True)] if is_write else [*earlier, (actor, False)]

    def _access(self, actor, writes, atomic):
        rng = self._rng
        scope, private = self._scope(self._spread, "access scope"), False
        if not atomic:
            if self._storage == "shared":
                scope = Scope.WORKGROUP
            elif not self.vulkan_model:
                scope = Scope.DEVICE if scope == Scope.DEVICE else Scope.INVOCATION
            elif self._slips("private"):
                scope, private = Scope.INVOCATION, rng.random() < 0.6
            elif self._flushes:
                scope = Scope(rng.choice([0, 0, 0, 0, 1, 2, 3]))
        access = Operation(None, scope, not writes, writes, atomic, private, self._storage, (self._storage, 0))
        is_joint = (atomic or not writes) and rng.random() < 0.15
        self._values += WORDS
        self.steps.append(Step(instance(actor, rng.choice(SCOPES[:2])) if is_joint else [actor], access, self._values))

    def _connect(self, source, target):
        """Hands over from one to the other, perhaps by way of their neighbours."""
        rng, route = self._rng, [source, target]
        if rng.random() < (0.9 if self._flushes else 0.4):
            for end in (source, target):
                scopes = sorted(rng.sample(SCOPES[:2], rng.choice([0, 0, 1, 1, 2])), reverse=end is target)
                route[-1:-1] = [rng.choice(instance(end, scope)) for scope in scopes]
        for a, b in pairwise(route):
            needed = common_scope(a, b)
            if needed == Scope.INVOCATION:
                continue
            if needed == Scope.DEVICE or (self._atomics and rng.random() < 0.6):
                self._signal(a, b, needed)
            else:
                self._meet(a, b, needed)

    def _ordering(self, needed, release, acquire, also=()):
        """A fence. Others copy its scope and semantics."""
        rng = self._rng
        semantics = rng.choice([{self._storage, *also}, {self._storage, *also}, STORAGES])
        if self._slips("storage class"):
            semantics = set(STORAGES) - {rng.choice([self._storage, *also])}
        flushes = [side and self._flushes and not self._slips("no flush") for side in (release, acquire)]
        return Operation(
            scope=self._scope(needed, "fence scope"),
            release=release,
            acquire=acquire,
            semantics=frozenset(semantics),
            make_available=flushes[0],
            make_visible=flushes[1],
        )

    def _fence(self, actor, needed, release, also=()):
        rng = self._rng
        sides = (True, True) if rng.random() < 0.4 else (release, not release)
        if self._slips("fence side"):
            sides = not release, release
        if not self._slips("no fence"):
            invocations = instance(actor, Scope(rng.choice([0, 0, 1, 2])))
            self.steps.append(Step(invocations, self._ordering(needed, *sides, also)))

    def _meet(self, a, b, needed):
        """A control barrier, with semantics of its own or between fences."""
        rng = self._rng
        release, acquire = rng.choice([(True, True)] * 4 + [(False, False), (True, False), (False, True)])
        barrier = self._ordering(needed, release, acquire) if release or acquire else Operation(scope=needed)
        if not release:
            self._fence(a, needed, release=True)
        invocations = instance(a, min(self._scope(needed, "barrier scope"), Scope.WORKGROUP))
        self.steps.append(Step(invocations, replace(barrier, barrier=len(self.steps))))
        if not acquire and (self.vulkan_model or rng.random() < 0.5):
            self._fence(b, needed, release=False)

    def _signal(self, a, b, needed):
        """`a` sets a new flag, a third may change it, and `b` waits for it."""
        rng = self._rng
        self._flags += 1
        storage = "buffer" if needed == Scope.DEVICE else rng.choice(STORAGES)
        flag = {"atomic": True, "storage": storage, "location": (storage, self._flags)}
        scope = self._scope(needed, "flag scope")

        def add(actor, value, *, release=False, acquire=False, reads=False, writes=False, waits=False):
            ordering = self._ordering(needed, release, acquire) if release or acquire else Operation()
            operation = replace(ordering, scope=scope, reads=reads, writes=writes, **flag)
            self.steps.append(Step([actor], operation, value, waits))

        by_fence, value = rng.random() < 0.4, 1
        if by_fence:
            self._fence(a, needed, True, [storage])
        add(a, value, release=not by_fence and not self._slips("relaxed flag"), reads=rng.random() < 0.5, writes=True)
        is_broken = self._slips("store in a release sequence")
        if is_broken or rng.random() < 0.25:
            third = rng.choice(instance(rng.choice([a, b]), min(needed, Scope.WORKGROUP)))
            add(third, value, reads=True, waits=True)
            value += 1
            add(third, value, reads=not is_broken, writes=True)
        scope = self._scope(needed, "flag scope")
        by_fence = not is_broken and rng.random() < 0.4
        if is_broken:  # it must not acquire while the flag still has its first value
            add(b, value, reads=True, waits=True)
        add(b, value, acquire=not by_fence and not self._slips("relaxed flag"), reads=True, waits=not is_broken)
        if by_fence:
            self._fence(b, needed, False, [storage])

    # What the oracle says

    def _execution(self, sees_every_value, vulkan=Execution):
        operations, flag_writes = [], {}
        for step in self.steps:
            writes = flag_writes.setdefault(step.operation.location, [])
            is_flag = step.operation.atomic and step.operation.location[1] > 0
            sources = writes[-1:] if is_flag and step.operation.reads else []
            if step.waits and sees_every_value:
                sources = list(writes)
            for source in sources or [None]:
                operations += [replace(step.operation, invocation=i, reads_from=source) for i in step.invocations]
            if is_flag and step.operation.writes:
                writes.append(len(operations) - 1)
        return (vulkan if self.vulkan_model else Glsl450Execution)(operations)

    def races(self):
        """The racing pairs, or None if the program has no verdict that every right checker must give."""
        execution = self._execution(sees_every_value=False)
        races = execution.data_races()
        may_glimpse = any(step.waits and step.value > 1 for step in self.steps)
        if races and may_glimpse and not self._execution(sees_every_value=True).data_races():
            return None  # a value that it glimpses while it waits would order them
        if races and self.vulkan_model and len(self._execution(False, GlslIdiomExecution).data_races()) < len(races):
            return None

        def is_overwritten(x, y):
            writes = [node for node in execution.nodes if node.writes and node.location == x.location]
            return any(execution.location_ordered(x, w) and execution.location_ordered(w, y) for w in writes)

        # Location-ordered is not transitive, but a race with a write in order between the two can change no value.
        telling = [pair for pair in races if not is_overwritten(*pair)]
        return None if races and not telling else telling

    # GLSL

    def glsl(self):
        """The body of a function. The steps between two barriers of the workgroup may be laid out subgroup by subgroup."""
        lines = []
        for workgroup in range(WORKGROUPS):
            steps = [step for step in self.steps if step.invocations[0].workgroup == workgroup]
            lines.append(f"if (gl_WorkGroupID.x == {workgroup}) {{")
            for is_barrier, run in groupby(steps, _is_workgroup_barrier):
                parts = list(run)
                if self._reverses_subgroups and not is_barrier:
                    # Now a subgroup waits for code that stands later.
                    for subgroup in reversed(range(SUBGROUPS)):
                        own = [s for s in parts if any(i.subgroup == subgroup for i in s.invocations)]
                        lines += [
                            f"  if (gl_SubgroupID == {subgroup}) {{",
                            *(f"    {_guarded(s)}" for s in own),
                            "  } else",
                        ]
                    lines.append("  {}")
                else:
                    lines += [f"  {_guarded(step)}" for step in parts]
            lines.append("}")
        return "\n".join(lines)


def _is_workgroup_barrier(step):
    return step.operation.barrier is not None and len(step.invocations) > WIDTH


def _guarded(step):
    first, statement = step.invocations[0], _statement(step)
    if len(step.invocations) == 1:
        return f"if (gl_LocalInvocationIndex == {first.subgroup * WIDTH + first.lane}) {statement}"
    return f"if (gl_SubgroupID == {first.subgroup}) {statement}" if len(step.invocations) == WIDTH else statement


def _statement(step):
    op = step.operation
    order = "Acquire" * op.acquire + "Release" * op.release or "Relaxed"
    flags = [order] + ["MakeAvailable"] * op.make_available + ["MakeVisible"] * op.make_visible
    storages = " | ".join(f"gl_StorageSemantics{name.title()}" for name in sorted(op.semantics)) or "0"
    operands = f"gl_Scope{op.scope.name.title()}, {storages}, " + " | ".join(f"gl_Semantics{flag}" for flag in flags)
    if op.barrier is not None:
        return f"controlBarrier(gl_Scope{'Workgroup' if _is_workgroup_barrier(step) else 'Subgroup'}, {operands});"
    if not op.is_access:
        return f"memoryBarrier({operands});"
    view = "plain" if op.private or op.atomic else f"{op.scope.name.lower()}_view"
    place = f"{'tile' if op.storage == 'shared' else view}[{op.location[1]}]"
    if not op.atomic:
        return f"{place} = {step.value}u;" if op.writes else f"sum += {place};"
    if step.waits:
        return f"while (atomicLoad({place}, {operands}) != {step.value}u) {{}}"
    if op.reads:
        return f"atomicAdd({place}, 1u, {operands});" if op.writes else f"sum += atomicLoad({place}, {operands});"
    return f"atomicStore({place}, {step.value}u{' + gl_LocalInvocationIndex' * (op.location[1] == 0)}, {operands});"


def shader(programs):
    """One module for programs of one memory model. Its push constant chooses among them."""
    if programs[0].vulkan_model:
        pragma, qualifiers = "#pragma use_vulkan_memory_model", ["nonprivate", "subgroupcoherent", "workgroupcoherent"]
    else:
        pragma, qualifiers = "", [""]
    views = {"plain": "", "device_view": "coherent"}
    views |= {f"{Scope(scope).name.lower()}_view": qualifier for scope, qualifier in enumerate(qualifiers)}
    # The views share a descriptor, so they are one reference.
    blocks = "\n".join(
        f"layout(binding = 0) {q} buffer {name.title()} {{ uint {name}[]; }};" for name, q in views.items()
    )
    cases = "\n".join(f"case {number}:\n{program.glsl()}\nbreak;" for number, program in enumerate(programs))
    return f"""#version 450
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_null_initializer : require
{pragma}
layout(local_size_x = {SUBGROUPS * WIDTH}) in;
{blocks}
layout(binding = 1) writeonly buffer Sums {{ uint sums[]; }};
layout(push_constant) uniform Choice {{ int program; }};
shared uint tile[{WORDS}] = {{}};
void main() {{
uint sum = 0;
switch (program) {{
{cases}
}}
sums[gl_GlobalInvocationID.x] = sum;
}}
"""
