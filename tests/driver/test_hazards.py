"""Missing barriers between commands. The cases follow the specification's chapter on synchronisation."""

import itertools
import random

import numpy as np
import pytest
from bare_device import ALL_OF_IT, FOREVER, GENERAL, IMAGE, OWN_MEMORY, SAMPLED, UNIFORM, WHOLE, Bare

from shadergen.driver.hazards import Access, Dependency, Hazards, Range, Use, first_scope, second_scope

TOP, INDIRECT, FRAGMENT, COMPUTE, TRANSFER, BOTTOM, ALL, COPY, CLEAR = (
    1,
    2,
    0x80,
    0x800,
    0x1000,
    0x2000,
    0x10000,
    1 << 32,
    1 << 35,
)
COUNTS, UNIFORMS, READ, WRITE, COPY_READ, COPY_WRITE, ANY_READ, ANY_WRITE = (
    1,
    8,
    0x20,
    0x40,
    0x800,
    0x1000,
    0x8000,
    0x10000,
)
HEAD = "layout(binding = 0) buffer D { uint d[]; };\nlayout(binding = 1) buffer E { uint e[]; };\n"


class Scene:
    """Commands on one buffer of 16 words, which are all 1."""

    def __init__(self, h):
        self.h = h
        self.data, words = h.buffer()
        words[:] = 1

    def shader(self, body, size=1, groups=1, head=HEAD):
        self.h.bind(
            f"layout(local_size_x = {size}) in;\n{head}void main() {{ uint i = gl_GlobalInvocationID.x; {body} }}",
            self.data,
            self.h.buffer(64)[0],
        )
        self.h.dispatch(groups)

    def write(self):
        self.shader("d[0] = 1u;")

    def read(self):
        self.shader("e[0] = d[0];")

    def uniform(self):
        self.h.bind(
            "layout(binding = 0) uniform U { uint u; };\nlayout(binding = 1) buffer E { uint e[]; };\nvoid main() { e[0] = u; }",
            (UNIFORM, self.data),
            self.h.buffer()[0],
        )
        self.h.dispatch()

    def indirect(self):
        self.h.bind(HEAD + "void main() {}", self.data, self.data)
        self.h.CmdDispatchIndirect(self.h.c, self.data, 0)

    def add(self):
        self.shader("atomicAdd(d[0], 0u);")

    def fill(self):
        self.h.CmdFillBuffer(self.h.c, self.data, 0, 4, 1)

    def copy_out(self):
        self.h.CmdCopyBuffer(self.h.c, self.data, self.h.buffer()[0], 1, self.h.array("VkBufferCopy", [(0, 0, 4)]))

    def barrier2(self, source, target, buffer=None, offset=0, size=WHOLE):
        h, masks = (
            self.h,
            dict(
                zip(("srcStageMask", "srcAccessMask", "dstStageMask", "dstAccessMask"), (*source, *target), strict=True)
            ),
        )
        info = h.new("DependencyInfo", memoryBarrierCount=not buffer, pMemoryBarriers=h.new("MemoryBarrier2", **masks))
        if buffer:
            info.bufferMemoryBarrierCount, info.pBufferMemoryBarriers = (
                1,
                h.new("BufferMemoryBarrier2", buffer=buffer, offset=offset, size=size, **masks),
            )
        return info


@pytest.fixture
def s(h):
    return Scene(h)


def assert_hazard(found, words):
    assert len(found) == bool(words), found
    assert all("race between commands" in line and words in line for line in found), found


@pytest.mark.parametrize("generation", [1, 2])
@pytest.mark.parametrize(
    ("first", "barriers", "second", "words"),
    [
        ("write", [], "read", "no barrier from the COMPUTE_SHADER stage to the COMPUTE_SHADER stage"),
        ("read", [], "write", "reads them, and then dispatch 2"),
        ("write", [], "write", "bytes 0 to 3 of d"),
        ("read", [], "read", ""),
        ("add", [], "add", ""),
        ("add", [], "read", "writes them"),
        ("write", [(COMPUTE, WRITE, COMPUTE, READ)], "read", ""),
        ("write", [(COMPUTE, WRITE, COMPUTE, READ)], "write", ""),  # a write needs the earlier one only to be available
        ("read", [(COMPUTE, 0, COMPUTE, 0)], "write", ""),
        ("write", [(COMPUTE, 0, COMPUTE, 0)], "write", "SHADER_WRITE at the COMPUTE_SHADER stage as its source"),
        (
            "write",
            [(COMPUTE, WRITE, COMPUTE, WRITE)],
            "read",
            "SHADER_READ at the COMPUTE_SHADER stage as its destination",
        ),
        ("write", [(COMPUTE, WRITE, COMPUTE, READ)], "uniform", "UNIFORM_READ"),
        ("write", [(COMPUTE, WRITE, COMPUTE, UNIFORMS)], "uniform", ""),
        ("write", [(ALL, ANY_WRITE, COMPUTE, READ)], "indirect", "reads them as its workgroup counts"),
        ("write", [(COMPUTE, WRITE, INDIRECT, COUNTS)], "indirect", ""),
        ("indirect", [(COMPUTE, 0, COMPUTE, 0)], "write", ""),  # the first scope has the logically earlier stages
        ("write", [(BOTTOM, 0, TOP, 0)], "read", "as its source"),  # these order everything, and cover no access
        ("read", [(BOTTOM, 0, TOP, 0)], "fill", ""),
        ("read", [(TOP, 0, BOTTOM, 0)], "fill", "to the TRANSFER stage"),
        ("fill", [(COMPUTE, WRITE, COMPUTE, READ)], "read", "vkCmdFillBuffer writes them"),
        ("fill", [(TRANSFER, COPY_WRITE, COMPUTE, ANY_READ)], "read", ""),
        ("fill", [], "copy_out", "vkCmdCopyBuffer reads them"),
        ("write", [(COMPUTE, WRITE, FRAGMENT, 0), (FRAGMENT, 0, TRANSFER, COPY_READ)], "copy_out", ""),  # a chain
        (
            "write",
            [(COMPUTE, WRITE, TRANSFER, 0), (COMPUTE, 0, COMPUTE, READ)],
            "read",
            "as its destination",
        ),  # not one
        ("write", [(COMPUTE, 0, TRANSFER, 0), (TRANSFER, ANY_WRITE, COMPUTE, READ)], "read", "as its source"),
    ],
)
def test_barriers(s, complaints, generation, first, barriers, second, words):
    getattr(s, first)()
    for masks in barriers:
        s.h.barrier(masks[:2], masks[2:]) if generation == 1 else s.h.CmdPipelineBarrier2(
            s.h.c, s.barrier2(masks[:2], masks[2:])
        )
    getattr(s, second)()
    assert_hazard(complaints(s.h.finish), words)


@pytest.mark.parametrize(("stage", "words"), [(CLEAR, ""), (COPY, "from the TRANSFER stage")])
def test_the_second_generation_tells_clears_from_copies(s, complaints, stage, words):
    s.fill()
    s.h.CmdPipelineBarrier2(s.h.c, s.barrier2((stage, COPY_WRITE), (COMPUTE, READ)))
    s.read()
    assert_hazard(complaints(s.h.finish), words)


@pytest.mark.parametrize(
    ("which", "offset", "size", "words"),
    [("own", 0, WHOLE, ""), ("own", 8, 40, "bytes 0 to 7 of d, and 16 more"), ("other", 0, WHOLE, "bytes 0 to 63")],
)
def test_a_buffer_barrier_covers_only_its_own_bytes(s, complaints, which, offset, size, words):
    s.shader("d[i] = 1u;", 16)
    s.h.CmdPipelineBarrier2(
        s.h.c,
        s.barrier2((COMPUTE, WRITE), (COMPUTE, READ), s.data if which == "own" else s.h.buffer()[0], offset, size),
    )
    s.shader("e[i] = d[i];", 16)
    assert_hazard(complaints(s.h.finish), words)


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ("d[i] = 1u;", "e[i] = d[8u + i];", ""),
        ("d[2u * i] = 1u;", "d[2u * i + 1u] = 1u;", ""),
        ("e[i] = d[2u * i];", "d[2u * i + 1u] = 1u;", ""),
        ("e[i] = d[2u * i];", "if (i == 5u) d[i + 1u] = 1u;", "bytes 24 to 27 of d"),
        ("if (d[15] == 0u) d[i] = 1u;", "e[i] = d[i];", ""),  # the store never runs
    ],
)
def test_only_the_bytes_that_are_really_touched_count(s, complaints, first, second, words):
    s.shader(first, 4, 2)
    s.shader(second, 8)
    assert_hazard(complaints(s.h.finish), words)


def test_bytes_are_followed_through_addresses_and_through_buffers_that_share_memory(complaints):
    h = Bare("nvidia", chain=[("PhysicalDeviceBufferDeviceAddressFeatures", {"bufferDeviceAddress": True})])
    memory = h.memory(OWN_MEMORY)
    (whole, _), (upper, _) = h.buffer(128, memory=memory), h.buffer(64, memory=memory, offset=256)
    h.CmdFillBuffer(h.c, upper, 0, 8, 7)
    h.bind("""#extension GL_EXT_buffer_reference : require
        layout(buffer_reference) buffer R { uint v[]; };
        layout(push_constant) uniform P { R source, target; };
        void main() { target.v[0] = source.v[1]; }""", whole)  # fmt: skip
    source, target = h.address(whole) + 256, h.address(whole)
    h.push(source % 2**32, source >> 32, target % 2**32, target >> 32)
    h.dispatch()
    assert_hazard(complaints(h.finish), "bytes 260 to 263 of source")


@pytest.mark.parametrize(("has_barrier", "words"), [(True, ""), (False, "bytes 0 to 3 of picture")])
def test_images(s, complaints, has_barrier, words):
    h, image = s.h, s.h.image(100)
    h.bind(
        "layout(binding = 0, r32f) uniform image2D out_;\nvoid main() { imageStore(out_, ivec2(0), vec4(1)); }",
        (IMAGE, h.view(image, 100)),
    )
    h.dispatch()
    own = h.new(
        "ImageMemoryBarrier",
        srcAccessMask=WRITE,
        dstAccessMask=READ,
        oldLayout=GENERAL,
        newLayout=5,
        image=image,
        subresourceRange=ALL_OF_IT,
    )
    h.CmdPipelineBarrier(h.c, COMPUTE, TRANSFER | COMPUTE * has_barrier, 0, 0, h.NULL, 0, h.NULL, 1, own)
    h.bind(
        "layout(binding = 0) uniform sampler2D picture;\nlayout(binding = 1) buffer E { float e; };\nvoid main() { e = textureLod(picture, vec2(0.5), 0).r; }",
        (SAMPLED, h.view(image, 100)),
        s.data,
    )
    h.dispatch()
    assert_hazard(complaints(h.finish), words)


@pytest.mark.parametrize("generation", [1, 2])
@pytest.mark.parametrize(
    ("order", "words"),
    [("write set wait read", ""), ("set write wait read", "no barrier"), ("write set read wait", "no barrier")],
)
def test_an_event_orders_what_came_before_it_was_set_with_what_follows_the_wait(
    s, complaints, generation, order, words
):
    h, events, info = s.h, s.h.array("VkEvent", [s.h.make("Event")]), s.barrier2((COMPUTE, WRITE), (COMPUTE, READ))
    memory = h.new("MemoryBarrier", srcAccessMask=WRITE, dstAccessMask=READ)
    s.set = lambda: h.CmdSetEvent(h.c, events[0], COMPUTE) if generation == 1 else h.CmdSetEvent2(h.c, events[0], info)
    s.wait = lambda: (
        h.CmdWaitEvents(h.c, 1, events, COMPUTE, COMPUTE, 1, memory, 0, h.NULL, 0, h.NULL)
        if generation == 1
        else h.CmdWaitEvents2(h.c, 1, events, info)
    )
    for step in order.split():
        getattr(s, step)()
    assert_hazard(complaints(h.finish), words)


@pytest.mark.parametrize(
    ("between", "queue", "words"),
    [
        ("nothing", 0, "no barrier"),
        ("nothing", 1, "different queues"),
        ("barrier", 0, ""),
        ("barrier", 1, "different queues"),
        ("fence", 1, ""),
        ("fence status", 1, ""),
        ("unawaited fence", 0, "no barrier"),
        ("queue idle", 1, ""),
        ("other queue idle", 1, "different queues"),
        ("host wait", 1, ""),
    ],
)
def test_across_submissions_and_queues(s, complaints, between, queue, words):
    h, fences, timeline = s.h, s.h.array("VkFence", [s.h.make("Fence")]), s.h.timeline()
    s.write()
    if between == "barrier":
        h.barrier()
    h.submit(fence=fences[0], signals=[(timeline, 1, ALL)])
    waits = {
        "fence": lambda: h.WaitForFences(h.device, 1, fences, True, FOREVER),
        "fence status": lambda: h.GetFenceStatus(h.device, fences[0]),
        "queue idle": lambda: h.QueueWaitIdle(h.queues[0]),
        "other queue idle": lambda: h.QueueWaitIdle(h.queues[1]),
        "host wait": lambda: h.wait(timeline, 1),
    }
    waits.get(between, list)()
    s.read()
    assert_hazard(complaints(lambda: h.submit(queue)), words)


@pytest.mark.parametrize("is_timeline", [False, True])
@pytest.mark.parametrize(
    ("signalled", "waiting", "words"),
    [
        (ALL, COMPUTE, ""),
        (COMPUTE, ALL, ""),
        (BOTTOM, TOP, ""),  # unlike a barrier's, its access scopes hold every access
        (ALL, INDIRECT, ""),
        (TRANSFER, ALL, "different queues"),
        (ALL, TRANSFER, "COMPUTE_SHADER stage wait"),
    ],
)
def test_a_semaphore_orders_the_stages_that_it_names(s, complaints, is_timeline, signalled, waiting, words):
    semaphore = s.h.timeline() if is_timeline else s.h.make("Semaphore")
    s.write()
    s.h.submit(signals=[(semaphore, 1, signalled)])
    s.read()
    assert_hazard(complaints(lambda: s.h.submit(1, waits=[(semaphore, 1, waiting)])), words)


@pytest.mark.parametrize(("awaited", "words"), [(2, "different queues"), (3, ""), (9, "")])
def test_a_wait_follows_the_signal_that_first_reaches_its_value(s, complaints, awaited, words):
    h, timeline = s.h, s.h.timeline()
    h.submit(signals=[(timeline, 2, ALL)])
    s.write()
    h.submit(signals=[(timeline, 5, ALL)])
    h.signal(timeline, 9)
    s.read()
    assert_hazard(complaints(lambda: h.submit(1, waits=[(timeline, awaited, ALL)])), words)


@pytest.mark.parametrize(("host_waits", "words"), [(True, ""), (False, "different queues")])
def test_the_host_passes_on_what_it_has_seen_to_work_that_was_submitted_before(s, complaints, host_waits, words):
    h, gate = s.h, s.h.timeline()
    s.read()
    h.submit(1, waits=[(gate, 1, ALL)])
    s.write()
    h.submit(0)
    if host_waits:
        h.QueueWaitIdle(h.queues[0])
    assert_hazard(complaints(lambda: h.signal(gate, 1)), words)


def is_covered(first, barriers, second, byte):
    """By the specification's definitions: try every chain of the barriers between two accesses."""
    for chain in (c for length in range(1, len(barriers) + 1) for c in itertools.combinations(barriers, length)):
        is_chain = all(a.second.ordered & b.first.ordered for a, b in itertools.pairwise(chain))
        if is_chain and chain[0].first.ordered & first.stage and chain[-1].second.ordered & second.stage:
            has_byte = [not d.only or d.only.start <= byte < d.only.end for d in (chain[0], chain[-1])]
            is_available, is_visible = (
                has_byte[0] and chain[0].first.covers(first),
                has_byte[1] and chain[-1].second.covers(second),
            )
            if not first.writes or (is_available and (second.writes or is_visible)):
                return True
    return False


@pytest.mark.parametrize("seed", range(4))
def test_random_commands_have_their_first_hazard_where_the_definitions_put_it(seed):
    rng, outcomes = random.Random(seed), set()
    stages, accesses = (
        (TOP, INDIRECT, COMPUTE, TRANSFER, BOTTOM, ALL, COPY, COMPUTE | TRANSFER),
        (0, READ | WRITE, COPY_READ | COPY_WRITE, ANY_READ | ANY_WRITE, ANY_READ | ANY_WRITE),
    )
    for _ in range(400):
        hazards, log = Hazards(), []
        for _ in range(12):
            if rng.random() < 0.65:
                only = (
                    Range("memory", start := rng.randrange(6), rng.randint(start + 1, 8))
                    if rng.random() < 0.3
                    else None
                )
                log.append(
                    Dependency(
                        "queue",
                        first_scope(rng.choice(stages), rng.choice(accesses)),
                        "queue",
                        second_scope(rng.choice(stages), rng.choice(accesses)),
                        only,
                    )
                )
                hazards.synchronize(log[-1:])
                continue
            use, touched = rng.choice(list(Use)), set(rng.sample(range(8), rng.randint(1, 3)))
            races = any(
                (earlier[0].writes or use.writes)
                and not is_covered(earlier[0], [d for d in log[n:] if isinstance(d, Dependency)], use, byte)
                for n, earlier in enumerate(log)
                if not isinstance(earlier, Dependency)
                for byte in earlier[1] & touched
            )
            runs = np.array([(byte, byte + 1, 0) for byte in touched])
            assert bool(hazards.check("queue", [Access(None, use, "memory", 0, runs, str)])) == races, log
            outcomes.add(races)
            if races:
                break
            log.append((use, touched))
    assert outcomes == {False, True}


def test_both_commands_and_both_lines_are_named(hosted, run):
    command = hosted("""
        h = Bare()
        (data, _), (out, _) = h.buffer(), h.buffer()
        HEAD = "layout(binding = 0) buffer D { uint d[]; };\\nlayout(binding = 1) buffer E { uint e[]; };\\nvoid main() {\\n"
        for body in ("d[0] = 1u;\\nd[3] = 2u;", "e[1] = d[2];\\n\\ne[0] = d[3];"):
            h.bind(HEAD + body + "\\n}", data, out)
            h.dispatch()
        h.finish()
    """)
    (found,) = run(command, status=1)["findings"]
    assert (found["kind"], found["source"], found["line"]) == ("race", "e[0] = d[3];", 7)
    assert (found["other"]["source"], found["other"]["line"]) == ("d[3] = 2u;", 6)
    assert all(
        words in found["message"] for words in ("bytes 12 to 15 of d", "dispatch 1 (module_", "dispatch 2 (module_")
    )
