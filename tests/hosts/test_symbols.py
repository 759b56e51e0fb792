"""The structs and names that a host gets, for awkward layouts and awkward names."""

import re
import subprocess

import numpy as np
import pytest
from compiling import COMPILERS, WARNINGS, cargo, crate, needs, needs_vulkan, output
from projects import shader

from shadergen.runtime import load

pytestmark = needs_vulkan
EXTENSIONS = "".join(
    f"#extension GL_EXT_{name} : require\n"
    for name in (
        "shader_explicit_arithmetic_types",
        "scalar_block_layout",
        "buffer_reference",
        "buffer_reference_uvec2",
    )
)
TYPES = """
layout(buffer_reference) buffer Far { uint value; };
struct Inner { double d; float f; };
struct Outer { int8_t tag; Inner inner[2]; vec3 v; };
"""
MEMBERS = """
    uint8_t byte; vec3 v3; float after; int16_t word; bool flag; uint64_t big; float list[3]; vec3 points[2]; mat3 m;
    layout(row_major) mat2x3 r; Far address; Inner one; uint next; Outer nested[2]; i8vec3 tiny; dvec3 wide;
    vec2 grid[2][3]; layout(offset = 1024) uint late;
"""
# As GLSL names each number, and then as C and Rust do, by layout where that differs.
LEAVES = {
    **{name: {} for name in ("byte", "v3[2]", "after", "word", "big", "points[1][2]", "m[2][1]", "m[0][2]", "next")},
    **{name: {} for name in ("nested[1].tag", "nested[0].inner[0].f", "tiny[2]", "wide[2]", "grid[1][2][1]", "late")},
    "nested[1].v[1]": {},
    "one.f": {"scalar": "one_f"},
    "nested[1].inner[1].d": {"scalar": "nested[1].inner_last_d"},
    "list[2]": {"std140": "list[2].value"},
    "r[1][2]": dict.fromkeys(("std140", "std430", "scalar"), "r[2][1]"),
    "uvec2(block.address).x": dict.fromkeys(("std140", "std430", "scalar"), "address"),
}
PACKINGS = ["std140", "std430", "scalar"]


def run_c(project, body, compilers=COMPILERS[:1]):
    project.write({"main.c": f'#include <stdio.h>\n#include <string.h>\n#include "shaders_vulkan.h"\nint main(void) {{\n{body}\n}}\n'})  # fmt: skip
    sources = ["main.c", *(project / "build").glob("*.c")]
    for compiler in compilers:
        output(*compiler.split(), *WARNINGS, "-Ibuild", *sources, "-o", "host")
    return output("./host")


def run_rust(project, body, edition="2021"):
    project.write({"main.rs": f'#[path = "build/shaders.rs"] mod shaders;\nuse shaders::kernels::*;\nfn main() {{\n{body}\n}}\n'})  # fmt: skip
    output("rustc", "-Dwarnings", f"--edition={edition}", "main.rs", "-o", "host")
    return output("./host")


@pytest.mark.parametrize("language", ["c", pytest.param("rust", marks=needs("rustc"))])
def test_the_shader_reads_what_the_host_wrote_into_each_member(project, language):
    reads = "".join(f"dst[{n}] = uint({'block.' * ('block' not in leaf)}{leaf});" for n, leaf in enumerate(LEAVES))
    block = f"layout(binding = 1, {{{{ packing }}}}) readonly buffer Block {{ {MEMBERS} Inner rest[]; }} block;"
    body = f"{reads} dst[30] = uint(block.flag); dst[31] = uint(block.rest[1].f);"
    project.kernel(f"axes.packing = {PACKINGS}", shader(body, EXTENSIONS + TYPES + block))
    project.run("build", "--emit", language)
    program = ""
    for packing in PACKINGS:
        sets = [f"block.{own.get(packing, leaf)} = {n + 1}" for n, (leaf, own) in enumerate(LEAVES.items())]
        if language == "c":
            program += f"""{{
                static char bytes[2048];
                shadergen_k_block_block_{packing} block; shadergen_k_block_element_{packing} rest[2];
                memset(&block, 0, sizeof block); {"; ".join(sets)}; block.flag = 1; rest[1].f = 99;
                memcpy(bytes, &block, sizeof block);
                memcpy(bytes + SHADERGEN_K_BLOCK_REST_OFFSET_{packing.upper()}, rest, sizeof rest);
                fwrite(bytes, 1, sizeof bytes, stdout);
            }}"""
        else:
            program += f"""{{
                let (mut block, mut rest) = (k::BlockBlock{packing.title()}::default(), [k::BlockElement{packing.title()}::default(); 2]);
                {" as _; ".join(sets)} as _; block.flag = 1; rest[1].f = 99.0;
                let mut bytes = block.as_bytes().to_vec();
                bytes.resize(k::BLOCK_REST_OFFSET_{packing.upper()} as usize, 0);
                bytes.extend(rest.iter().flat_map(|item| item.as_bytes()));
                bytes.resize(2048, 0);
                std::io::Write::write_all(&mut std::io::stdout(), &bytes).unwrap();
            }}"""
    written = run_c(project, program, COMPILERS) if language == "c" else run_rust(project, program)
    with load(project / "build") as library:
        for packing, data in zip(PACKINGS, np.frombuffer(written, np.uint8).reshape(3, -1), strict=True):
            dst = np.zeros(32, np.uint32)
            library.kernel("k", packing=packing)(1, block=data, dst=dst)
            assert [*dst[: len(LEAVES)], *dst[30:]] == [*range(1, len(LEAVES) + 1), 1, 99], packing


def test_a_slang_matrix_says_which_index_comes_first(project):
    slang = """
        struct P { float3x4 m; uint n; };
        ConstantBuffer<P> p;
        RWStructuredBuffer<float> dst;
        [shader("compute")] [numthreads(1, 1, 1)] void main() { dst[0] = p.m[1][3]; }
    """
    project.write({"templates/k.toml": "", "templates/k.slang": slang})
    project.run("build", "--emit", "c")
    assert "float m[4][4]; /* the shader's [i][j] is [j][i] here */" in (project / "build/shaders_vulkan.h").read_text()
    written = run_c(project, "shadergen_k_p_block p = {0}; p.m[3][1] = 7; fwrite(&p, 1, sizeof p, stdout);")
    with load(project / "build") as library:
        dst = np.zeros(1, np.float32)
        library.kernel("k")(1, dst=dst, p=np.frombuffer(written, np.uint8))
    assert dst[0] == 7


def test_padding_takes_no_place_in_an_initializer_and_a_wrong_layout_does_not_compile(project):
    push = "layout(push_constant) uniform P { uint8_t a; uint b; vec3 c; uint64_t d; uint e; };"
    project.kernel(glsl=shader("dst[0] = e;", EXTENSIONS + push))
    project.run("build", "--emit", "c")
    body = (
        'shadergen_k_push p = {1, 2, {3, 4, 5}, 6, 7}; printf("%d %u %g %u %d", p.a, p.b, p.c[2], p.e, (int)sizeof p);'
    )
    assert run_c(project, body, COMPILERS) == b"1 2 5 7 48"
    project.write({"wrong.c": '#define float double\n#include "shaders_vulkan.h"\n'})
    for compiler in COMPILERS:
        done = subprocess.run(
            [*compiler.split(), "-Ibuild", "-fsyntax-only", "wrong.c"], capture_output=True, text=True
        )
        assert done.returncode and "offsetof(shadergen_k_push, d) == 32" in done.stderr


@pytest.fixture
def awkward(project):
    members = "uint new, type, self, errno, signed, N, n, _Up, match, gen, char, char_, uint32_t, _padding; vec2 fn;"
    constants = "".join(
        f"layout(constant_id = {n}) const {declaration};"
        for n, declaration in enumerate(["bool loop = true", "int LOOP = 1", "float f = 1.0", "double Self = 1.0"], 1)
    )
    buffers = "layout(binding = 1) buffer A { uint a[]; }; layout(set = 1, binding = 2) buffer B { uint A_[]; }; layout(binding = 3) uniform Option { vec3 mod; } ref;"  # fmt: skip
    project.kernel(
        """
        name = "v{{ ['a', 'A', 'a-b', 'a_b', '*/ ü', ''].index(type) }}_{{ [-1, 1, 1.5, 15].index(device) }}_{{ Option | int }}"
        axes = { type = ["a", "A", "a-b", "a_b", "*/ ü", ""], device = [-1, 1, 1.5, 15], Option = [true, false] }
        where = ["device == 1 or type == 'a'"]
        """,
        shader("dst[0] = n + uint(loop) + uint(LOOP) + uint(f) + uint(Self);", f"layout(push_constant) uniform P {{ {members} }}; {constants} {buffers}"),
        name="match",
    )  # fmt: skip
    typed = "layout(constant_id = 1) const {{ t }} C = {{ t }}(1); layout(push_constant) uniform P { {{ t }} x; };"
    project.kernel("axes = { t = ['float', 'int64_t'], n = [1, 2] }", shader("dst[0] = uint(x * C);", EXTENSIONS + typed, "{{ n }}"), name="3d-blur")  # fmt: skip
    for name in ("self", "push", "variant", "a.b", "a_b"):
        project.kernel(f"name = 'own{len(name)}{ord(name[1])}_{{{{ member }}}}{{{{ count }}}}'\naxes = {{ member = [1, 2], count = [1, 2] }}", name=name)  # fmt: skip
    project.kernel(
        "[[variants]]\nname = 'up'\n[[variants]]\nname = 'down'\ndefines.X = 1", name="listed", suffix="comp"
    )
    project.kernel(
        "template = 'corner.vert'", "#version 450\nvoid main() { gl_Position = vec4(0); }", name="corner", suffix="vert"
    )
    project.run("build", "--emit", "c", "--emit", "rust")
    return project


def test_awkward_names_in_c(awkward):
    body = """
        shadergen_match_push p; shadergen_match_mod_block block; shadergen_3d_blur_push_float narrow; shadergen_3d_blur_push_int64_t wide;
        p.new_ = p.type = p.self = p.errno_ = p.signed_ = p.N = p.n = p.Up = p.match = p.char_2 = p.uint32_t_ = p._padding = 0;
        printf("%d %d %d ", (int)((char *)&p.char_ - (char *)&p), (int)sizeof block.mod, (int)(sizeof narrow + sizeof wide));
        printf("%d %d %d %d ", SHADERGEN_MATCH_TYPE_a, SHADERGEN_MATCH_TYPE_A, SHADERGEN_MATCH_TYPE_A_B, SHADERGEN_MATCH_TYPE_A_B_2);
        printf("%d %d %d %d ", SHADERGEN_MATCH_DEVICE_M1, SHADERGEN_MATCH_DEVICE_1P5, SHADERGEN_MATCH_OPTION_FALSE, SHADERGEN_LISTED_VARIANT_DOWN);
        printf("%u %u %s ", SHADERGEN_MATCH_SET_B, SHADERGEN_MATCH_BINDING_REF, SHADERGEN_VARIANT_DOWN->name);
        shadergen_constant all[] = {shadergen_match_constant_loop(7), shadergen_match_constant_LOOP(-1), shadergen_match_constant_f(1.5f),
                                    shadergen_match_constant_self(2.0), shadergen_3d_blur_constant_c_i64(-2)};
        for (int i = 0; i < 5; ++i) printf("%u:%u:%llx ", all[i].id, all[i].size, (unsigned long long)all[i].bits);
    """
    assert run_c(awkward, body, COMPILERS).decode() == f"44 12 12 0 1 3 2 0 2 1 1 1 3 down {CONSTANTS}"


CONSTANTS = "1:4:1 2:4:ffffffff 3:4:3fc00000 4:8:4000000000000000 1:8:fffffffffffffffe "
RUST_BODY = """
    let p = r#match::Push { new: 1, r#type: 2, self_: 3, N: 4, n: 5, r#match: 6, r#gen: 7, r#fn: [8.0; 2], ..Default::default() };
    print!("{} {} ", p.as_bytes().len(), _3d_blur::PushFloat { x: 1.0 }.as_bytes().len() + _3d_blur::PushInt64T { x: 1 }.as_bytes().len());
    print!("{} {} {} {} ", r#match::Type::a as u8, r#match::Type::A as u8, r#match::Device::M1 as u8, listed::Variant::Down as u8);
    print!("{} {} {} ", r#match::set::B, r#match::binding::REF, shaders::variants::DOWN.name);
    let all = [r#match::constant::r#loop(true), r#match::constant::LOOP(-1), r#match::constant::f(1.5), r#match::constant::self_(2.0), _3d_blur::constant::c_i64(-2)];
    for c in &all { print!("{}:{}:{:x} ", c.id, c.size, c.bits); }
"""


@needs("rustc")
@pytest.mark.parametrize("edition", ["2015", "2024"])
def test_awkward_names_in_rust(awkward, edition):
    assert run_rust(awkward, RUST_BODY, edition).decode() == f"64 12 0 1 0 1 1 3 down {CONSTANTS}"


@pytest.mark.slow
@needs("cargo", "cargo-clippy")
@pytest.mark.parametrize("edition", ["2018", "2024"])
def test_rust_with_ash_and_without_has_no_warnings_even_from_clippy(awkward, run_folder, edition):
    folder = crate(awkward / "host", "awkward", '#[path = "../build/shaders.rs"]\nmod shaders;\nfn main() {}\n')
    awkward.edit("host/Cargo.toml", "2021", edition)
    cargo(folder, run_folder, "clippy")
    awkward.write({"host/Cargo.toml": re.sub(r"(?s)\[features.*(\[\[bin.*)required.*", r"\1", (folder / "Cargo.toml").read_text())})  # fmt: skip
    cargo(folder, run_folder, "clippy")


@needs("rustc")
def test_a_build_that_is_left_with_no_variants_still_compiles(project):
    project.kernel("axes.n = [512, 1024]", shader(local_size="{{ n }}"))
    project.run("build", "--profile", "minimum", "--emit", "c", "--emit", "rust")
    body = 'shadergen_device device; memset(&device, 0, sizeof device); printf("%d", !shadergen_select_k(&device, SHADERGEN_K_N_512, NULL));'
    assert run_c(project, body, COMPILERS) == b"1"
    assert run_rust(project, 'print!("{:?}", k::N::_1024);') == b"_1024"
