"""Seeded random programs with divergent control flow, against a real driver."""

import random

import numpy as np
import pytest
from single import Dispatch, compiled, emulated

VARIABLES = ("a", "b", "c")


class Writer:
    """Subgroup operations stand only where Vulkan promises which lanes take part: drivers may
    reconverge as they like in a switch, and on the way out of a loop."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def expression(self, depth=2):
        pick = self.random.choice
        if depth == 0:
            return pick([*VARIABLES, *VARIABLES, f"{self.random.randrange(99)}u", f"list[{pick(VARIABLES)} & 3u]"])
        return f"({self.expression(depth - 1)} {pick('++*^-')} ({self.expression(depth - 1)} >> {pick('0137')}))"

    def condition(self):
        return f"({self.expression(1)} >> 5 & {self.random.choice('137')}u) == 1u"

    def block(self, depth, **where):
        return "{\n" + "".join(self.statement(depth, **where) + "\n" for _ in range(self.random.randint(2, 3))) + "}"

    def statement(self, depth, *, loop=False, subgroup=True, call=True):
        pick, where = self.random.choice, {"loop": loop, "subgroup": subgroup, "call": call}
        kinds = ["assign", "store", *["subgroup"] * 2 * subgroup, *["call"] * call, *["jump"] * 2 * loop]
        target = pick(VARIABLES)
        match pick([*kinds, *["if", "if", "for", "while", "switch", "return"] * (depth > 0) * 2]):
            case "assign":
                return f"{target} += {self.expression()};"
            case "store":
                return f"list[{pick(VARIABLES)} & 3u] = {self.expression()};"
            case "subgroup":
                return f"{target} += subgroup{pick(['Add', 'Xor', 'Max', 'InclusiveAdd', 'BroadcastFirst'])}({self.expression(1)});"
            case "call":
                return f"{target} ^= helper({self.expression(1)}, b, c);"
            case "jump":
                return f"if ({self.condition()}) {{ {target} += {self.expression(1)}; {pick(['break', 'continue'])}; }}"
            case "return":
                return f"if ({self.condition()} && {self.condition()}) return {self.expression()};"
            case "if":
                return f"if ({self.condition()}) {self.block(depth - 1, **where)} else {self.block(depth - 1, **where)}"
            case "for":
                body = self.block(depth - 1, **where | {"loop": True})
                return f"for (uint n{depth} = {pick(VARIABLES)} & 3u; n{depth} < 4u; ++n{depth}) {body}"
            case "while":
                body = self.block(depth - 1, **where | {"loop": True})
                return f"{{ uint n{depth} = 0u; do {body} while (++n{depth} < 3u && {self.condition()}); }}"
        arms = [self.block(depth - 1, **where | {"subgroup": False}) for _ in range(3)]
        return (
            f"switch ({self.expression(1)} & 3u) {{ case 0u: {arms[0]} case 2u: {arms[1]} break; default: {arms[2]} }}"
        )

    def function(self, name, depth, **where):
        body = "".join(self.statement(depth, **where) for _ in range(3))
        return f"""uint {name}(uint a, uint b, inout uint c) {{
            uint list[4] = {{a, b, c, 1u}};
            {body}
            return a ^ b ^ list[c & 3u];
        }}"""

    def program(self):
        return f"""#version 450
        #extension GL_KHR_shader_subgroup_arithmetic : require
        #extension GL_KHR_shader_subgroup_ballot : require
        layout(local_size_x = 64) in;
        layout(binding = 0) buffer Data {{ uvec4 data[]; }};
        {self.function("helper", 1, subgroup=False, call=False)}
        {self.function("outer", 3)}
        void main() {{
            uint i = gl_WorkGroupID.x * 64u + gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID;
            uvec4 v = data[i];
            if ((v.w & 15u) == 0u) return;
            v.x = outer(v.x, v.y, v.z);
            data[i] = v;
        }}"""


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.slow
def test_the_emulator_agrees_with_the_driver(driver, seed):
    text = Writer(seed).program()
    arrays = [np.random.default_rng(seed).integers(0, 2**32, (192, 4), np.uint32)]
    (want,) = driver.run(Dispatch(compiled(text, False), arrays, (3, 1, 1)))
    assert (want != arrays[0]).any()
    for optimize in (False, True):
        (got,) = emulated(Dispatch(compiled(text, optimize), arrays, (3, 1, 1)), driver.width)
        np.testing.assert_array_equal(got, want, f"optimize={optimize}\n{text}")
