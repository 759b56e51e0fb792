"""Finds the data races of one execution, by the definitions of the Vulkan specification's "Memory Model" appendix.

It is the tests' oracle, so it is slow and plain: a relation is a set of pairs, and a method is named for its definition.
It covers one dispatch, which has one queue family and no synchronization by the host.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from itertools import combinations, product
from typing import NamedTuple


class Scope(IntEnum):
    INVOCATION = 0
    SUBGROUP = 1
    WORKGROUP = 2
    DEVICE = 3  # within a dispatch, QueueFamily is the same


class Invocation(NamedTuple):
    workgroup: int
    subgroup: int
    lane: int

    def instance(self, scope):
        """Equal for two invocations if they are in the same instance of the scope."""
        return self[: Scope.DEVICE - scope]


@dataclass(frozen=True)
class Operation:
    """One invocation's access, memory barrier or control barrier."""

    invocation: Invocation = None
    # The memory scope. For a plain access, that of MakePointerAvailable or MakePointerVisible, if it has one.
    scope: Scope = Scope.INVOCATION

    reads: bool = False
    writes: bool = False
    atomic: bool = False
    private: bool = False
    storage: str = ""  # the storage class
    location: object = None
    reference: object = None  # tells apart two descriptors of one location
    reads_from: int | None = None  # of an atomic read: the position of the write whose value it got

    acquire: bool = False
    release: bool = False
    semantics: frozenset = frozenset()  # the storage classes that it orders
    make_available: bool = False
    make_visible: bool = False

    barrier: object = None  # of a control barrier: equal in all the invocations that meet at it

    @property
    def is_access(self):
        return self.reads or self.writes


def from_glsl450(operation):
    """What an access means under the GLSL450 model. A `coherent` one comes with the scope DEVICE.

    No access is private there. The specification promises nothing for a buffer that is not `coherent`, but a workgroup
    shares one cache on every GPU, and shaders count on that. So such a buffer is taken to be like shared memory.
    """
    if not operation.is_access or operation.atomic:
        return operation
    return replace(operation, private=False, scope=max(operation.scope, Scope.WORKGROUP))


def together(a, b, scope):
    return a.invocation.instance(scope) == b.invocation.instance(scope)


def in_each_others_scope(a, b):
    return together(a, b, min(a.scope, b.scope))


def same_place(a, b):
    return (a.location, a.reference) == (b.location, b.reference)


def mutually_ordered(a, b):
    return a is not b and a.atomic and b.atomic and same_place(a, b) and in_each_others_scope(a, b)


def transitive_closure(pairs):
    after = {}
    for a, b in pairs:
        after.setdefault(a, set()).add(b)
    for middle, beyond in after.items():
        for reached in after.values():
            if middle in reached:
                reached |= beyond
    return {(a, b) for a, reached in after.items() for b in reached}


class Node:
    """An operation in an execution. MakeAvailable and MakeVisible are nodes of their own, beside their instruction."""

    def __init__(self, operation, position, classes=(), available=False, visible=False):
        vars(self).update(vars(operation), is_access=operation.is_access)
        self.position = position
        self.classes = set(classes or [operation.storage] * operation.is_access)  # the memory that it operates on
        self.available = available or (operation.writes and operation.scope > Scope.INVOCATION)
        self.visible = visible or (operation.reads and operation.scope > Scope.INVOCATION)

    def covers(self, access):
        """Whether this availability or visibility operation applies to the access's reference and location."""
        return same_place(self, access) if self.is_access else access.storage in self.classes

    def is_ordered_for(self, classes):
        return bool(self.classes & classes) or classes <= self.semantics


class Execution:
    """`operations` holds each invocation's operations in program order."""

    def __init__(self, operations):
        self.nodes, self.at = [], []
        for position, operation in enumerate(operations):
            bare = Operation(operation.invocation, operation.scope)
            self.at.append(Node(operation, position))
            if operation.make_available:
                self.nodes.append(Node(bare, position, operation.semantics, available=True))
            self.nodes.append(self.at[position])
            if operation.make_visible:
                self.nodes.append(Node(bare, position, operation.semantics, visible=True))

    @cached_property
    def program_order(self):
        return {(a, b) for a, b in combinations(self.nodes, 2) if a.invocation == b.invocation}

    @cached_property
    def meetings(self):
        """The pairs of two invocations' arrivals at one control barrier."""
        arrivals = [node for node in self.nodes if node.barrier is not None]
        return {(a, b) for a, b in product(arrivals, arrivals) if a is not b and a.barrier == b.barrier}

    @property
    def fence_order(self):
        """What must lead from a release barrier to its atomic write, and from an atomic read to its acquire barrier."""
        return self.program_order

    def works_through(self, fence, atomic):
        return atomic.storage in fence.semantics

    def release_sequence_heads(self, read):
        """The atomic writes in whose release sequence, real or hypothetical, lies the value that `read` got."""
        later, node = [read], read
        while node.atomic and node.reads_from is not None:
            node = self.at[node.reads_from]
            if all(mutually_ordered(node, other) for other in later):
                yield node
            later.append(node)

    @cached_property
    def synchronizes_with(self):
        release_barriers = [node for node in self.nodes if node.release and not node.atomic]
        acquire_barriers = [node for node in self.nodes if node.acquire and not node.atomic]
        pairs = set()
        for read in self.nodes:
            for write in self.release_sequence_heads(read):
                releases = [
                    a for a in release_barriers if (a, write) in self.fence_order and self.works_through(a, write)
                ]
                acquires = [
                    b for b in acquire_barriers if (read, b) in self.fence_order and self.works_through(b, read)
                ]
                pairs.update(product(releases + [write] * write.release, acquires + [read] * read.acquire))
        for here, there in self.meetings:
            releases = [a for a in release_barriers if a is here or (a, here) in self.program_order]
            acquires = [b for b in acquire_barriers if b is there or (there, b) in self.program_order]
            pairs.update(product(releases, acquires))
        return {(a, b) for a, b in pairs if in_each_others_scope(a, b)}

    def inter_thread_steps(self, classes):
        """Inter-thread-happens-before for this set of storage classes is the transitive closure of these."""
        steps = {(a, b) for a, b in self.synchronizes_with if classes <= a.semantics and classes <= b.semantics}
        for a, b in self.program_order:
            is_released = b.release and classes <= b.semantics and a.is_ordered_for(classes)
            is_acquired = a.acquire and classes <= a.semantics and b.is_ordered_for(classes)
            if is_released or is_acquired:
                steps.add((a, b))
        return steps

    @cached_property
    def happens_before(self):
        """It is not transitive."""
        named = sorted({storage for node in self.nodes for storage in node.semantics})
        sets = [set(classes) for size in range(len(named)) for classes in combinations(named, size + 1)]
        return self.program_order.union(*(transitive_closure(self.inter_thread_steps(classes)) for classes in sets))

    def _chains(self, access, candidates, is_before):
        """Follows chains away from the access, to ever broader domains. Gives each far end with its domain's scope."""
        candidates = [node for node in candidates if node.covers(access)]
        first = [node for node in candidates if node is access or is_before(access, node, self.program_order)]
        ends = set()
        for domain in (Scope.SUBGROUP, Scope.WORKGROUP, Scope.DEVICE):
            further = [
                node
                for node, (end, narrower) in product(candidates, ends)
                if is_before(end, node, self.happens_before) and together(end, node, narrower)
            ]
            ends |= {(node, domain) for node in first + further if node.scope >= domain}
        return ends

    def availability_chains(self, write):
        return self._chains(write, [n for n in self.nodes if n.available], lambda a, b, order: (a, b) in order)

    def visibility_chains(self, read):
        return self._chains(read, [n for n in self.nodes if n.visible], lambda a, b, order: (b, a) in order)

    def location_ordered(self, x, y):
        if x.invocation == y.invocation and same_place(x, y) and (x, y) in self.happens_before:
            return True
        if x.private or y.private:
            return False
        if x.reads and (x, y) in self.happens_before:
            return True
        if not x.writes or not same_place(x, y):
            return False
        targets = {(y, domain) for domain in Scope} if y.writes else self.visibility_chains(y)
        return any(
            domain == target_domain and together(end, target, domain) and (end, target) in self.happens_before
            for (end, domain), (target, target_domain) in product(self.availability_chains(x), targets)
        )

    def data_races(self):
        """Pairs of nodes, in the order of the operations."""
        return [
            (x, y)
            for x, y in combinations([node for node in self.nodes if node.is_access], 2)
            if x.location == y.location and (x.writes or y.writes) and not mutually_ordered(x, y)
            if not self.location_ordered(x, y) and not self.location_ordered(y, x)
        ]


class GlslIdiomExecution(Execution):
    """Under Vulkan's model too, the emulator takes `memoryBarrierBuffer(); barrier();` as GLSL's authors mean it."""

    def __init__(self, operations):
        named = frozenset(
            name for op in operations if op.acquire and op.release and not op.atomic for name in op.semantics
        )
        super().__init__([
            replace(op, semantics=op.semantics | named) if op.barrier is not None and op.acquire and op.release else op
            for op in operations
        ])  # fmt: skip


class Glsl450Execution(Execution):
    """The older model has no formal definition. GLSL says that a memory barrier waits for earlier accesses to complete.

    So whatever is known to run after that barrier finds them complete. That adds three rules to Vulkan's.
    """

    def __init__(self, operations):
        super().__init__([from_glsl450(operation) for operation in operations])

    def works_through(self, fence, atomic):
        """`memoryBarrierBuffer()` may come before a flag in shared memory."""
        return True

    @cached_property
    def fence_order(self):
        """A control barrier may lie between a fence and its atomic: all invocations fence, they meet, and one signals."""
        crossings = {(here, b) for here, there in self.meetings for b in self.nodes if (there, b) in self.program_order}
        return transitive_closure(self.program_order | crossings)

    def inter_thread_steps(self, classes):
        """`memoryBarrierBuffer(); barrier();` needs no second fence after it."""
        completed = {
            (a, b)
            for a, b in self.fence_order
            if a.release and not a.atomic and classes <= a.semantics
            if b.is_ordered_for(classes) and together(a, b, a.scope)
        }
        return super().inter_thread_steps(classes) | {(a, b) for a, b in completed if a.invocation != b.invocation}
