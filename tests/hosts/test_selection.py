"""Emitted C and Rust give the runtime's answers."""

import itertools
import json
import random
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from compiling import WARNINGS, cargo, crate, emulated, needs, needs_vulkan, on_lavapipe, output
from profiles import PROFILE
from projects import COMMAND, shader, validation_layer

from shadergen import manifest as manifests
from shadergen.base.errors import ArgumentError, SelectionError
from shadergen.manifest import label, pack_scalar
from shadergen.runtime import Device, load, pinned_width, target_of
from shadergen.targets import Winner, caller_names, fingerprint, requests, workgroups, write_winners
from shadergen.targets._profile import builtin_names

pytestmark = needs_vulkan
HERE = Path(__file__).parent
LANGUAGES = ["c", pytest.param("rust", marks=[needs("cargo"), pytest.mark.slow])]


class Question(NamedTuple):
    verb: str  # select, fit or pipeline
    name: str  # of a kernel or a variant
    axes: dict = {}
    shape_class: str | None = None
    constants: tuple = ()  # each a Constant of the manifest, and a value
    grid: tuple = (1, 1, 1)


def all_requests(manifest):
    for kernel, rules in manifest.kernels.items():
        names = [name for name in caller_names(rules) if len(rules.values[name]) > 1]
        for values in itertools.product(*(rules.values[name] for name in names)):
            yield kernel, dict(zip(names, values, strict=True))


def spelt(value):
    return label(value).replace("-", "m").replace(".", "p").upper()


def camel(name):
    name = re.sub(r"(?:^|_)([a-z])", lambda found: found[1].upper(), name.lower())
    return re.sub(r"(?<!\d)_(?=\d)", "", name) if name[0].isalpha() else f"_{name}"


def build_probe(language, folder, run_folder, *, with_modules=True):
    numbered = list(enumerate(all_requests(manifest := manifests.read(folder / "manifest.json"))))
    if language == "rust":
        name = f"probe_{folder.name}"
        source = crate(folder / "probe", name, (HERE / "probe.rs").read_text())
        arms = [
            f"{n} => kernels::{k}::select_with(device, {''.join(f'kernels::{k}::{camel(a)}::{camel(spelt(v))}, ' for a, v in axes.items())}class, constants),"
            for n, (k, axes) in numbered
        ]
        (source / "requests.rs").write_text("\n".join(["match request {", *arms, "_ => None }"]))
        return shutil.copy(cargo(source, run_folder) / name, folder / "rust_probe")
    cases = [
        f"case {n}: return shadergen_select_{k}_with(device, {''.join(f'SHADERGEN_{k}_{a}_{spelt(v)}, '.upper() for a, v in axes.items())}shape_class, constants, count);"
        for n, (k, axes) in numbered
    ]
    (folder / "requests.h").write_text("\n".join(cases))
    # Megabytes of numbers take long to compile, and choosing reads none of them.
    empty = {f"const unsigned shadergen_module_{Path(v.spirv).stem}[1] = {{0}};\n" for v in manifest.variants}
    (folder / "empty.c").write_text("".join(empty))
    sources = [HERE / "probe.c", "shaders.c", "shaders_vulkan.c", "shaders_0.c" if with_modules else "empty.c"]
    checks = ["-fsanitize=undefined", "-fno-sanitize-recover"]
    output("cc", "-std=c99", *WARNINGS, *checks, "-I.", *sources, "-lvulkan", "-o", "c_probe", cwd=folder)
    return folder / "c_probe"


def runtimes_answer(library, question):
    constants = {constant.id: value for constant, value in question.constants}
    try:
        kernel = library.kernel(question.name, shape_class=question.shape_class, constants=constants, **question.axes)
    except (SelectionError, ArgumentError):
        return "none"
    variant, target = kernel.variant, target_of(library.device)
    if question.verb != "pipeline":
        return variant.name
    try:
        groups = list(workgroups(variant, question.grid, target.limits.maxComputeWorkGroupCount))
    except ArgumentError:
        groups = "none"
    size = pinned_width(variant, library.manifest.needs[variant.needs], target.subgroups)
    return f"local {list(variant.local_size)} size {size} groups {groups}"


def compare(probe, folder, profile, questions, scratch):
    """Gives the answers, on which both agree. The profile None stands for lavapipe, under Khronos's validation."""
    with load(folder, f"emulated:{profile}" if profile else "cpu") as library:
        expected = [runtimes_answer(library, question) for question in questions]
        known = list(all_requests(library.manifest))
    lines = []
    for q in questions:
        packed = [(c.id, pack_scalar(c.type, value)) for c, value in q.constants]
        numbers = [n for id, data in packed for n in (id, len(data), int.from_bytes(data, "little"))]
        subject = known.index((q.name, q.axes)) if q.verb == "select" else q.name
        lines.append(" ".join(map(str, (q.verb, subject, q.shape_class or "-", *q.grid, len(packed), *numbers))))
    (file := scratch / "questions").write_text("\n".join(lines))
    if profile:
        printed = emulated(profile, probe, file)["printed"]
    else:
        printed = output(probe, file, env=on_lavapipe(validation_layer())).decode()
        assert "Validation" not in printed, printed
    answers = re.findall("(?m)^answer (.*)", printed)
    assert [
        (line, got, wanted) for line, got, wanted in zip(lines, answers, expected, strict=True) if got != wanted
    ] == []
    return answers


def every_choice(manifest):
    for kernel, axes in all_requests(manifest):
        for shape_class in (None, "unheard_of", *manifest.kernels[kernel].prefer):
            yield Question("select", kernel, axes, shape_class)
    yield from (Question("fit", variant.name) for variant in manifest.variants)


@pytest.fixture(scope="session")
def probes(run_folder):
    built = {}

    def probe(language, folder, **options):
        if (language, folder) not in built:
            built[language, folder] = build_probe(language, folder, run_folder, **options)
        return built[language, folder]

    return probe


@pytest.fixture(scope="session")
def emitted_bundle(bundled_build, tmp_path_factory):
    folder = shutil.copytree(bundled_build(), tmp_path_factory.mktemp("bundle"), dirs_exist_ok=True)
    write_winners(folder / "tuning.json", list(random_winners(manifests.read(folder / "manifest.json"))))
    output(*COMMAND, "build", "--builtin", "--out", folder, "--emit", "c", "--emit", "rust")
    return folder


def random_winners(manifest):
    """For half of the requests on each profile, whether the winner fits there or not."""
    rng = random.Random(0)
    for profile in builtin_names():
        with Device(f"emulated:{profile}") as device:
            target = target_of(device)
        for (kernel, request), group in requests(manifest, manifest.variants).items():
            for shape_class in (None, *manifest.kernels[kernel].prefer) if rng.random() < 0.5 else ():
                if rng.random() < 0.5:
                    v = rng.choice(group)
                    yield Winner(target.name, target.driver, kernel, request, shape_class, v.name, fingerprint(v), 1.0)


def with_sizes_set(manifest, rng):
    """Each request again, with values for the integer constants that the kernel file leaves to the host."""
    for kernel, axes in all_requests(manifest):
        variant = next(v for v in manifest.variants if v.kernel == kernel)
        fixed = set(variant.constants) - set(manifest.kernels[kernel].settable)
        free = [c for c in manifest.interfaces[variant.interface].constants if c.name not in fixed and c.type in ("i32", "u32")]  # fmt: skip
        for _ in range(3 * bool(free)):
            yield Question(
                "select", kernel, axes, constants=tuple((c, rng.choice([1, 3, 64, 256, 2048])) for c in free)
            )


@pytest.mark.slow
@pytest.mark.parametrize("language", LANGUAGES)
def test_every_bundled_kernel_on_every_profile(language, emitted_bundle, probes, tmp_path):
    probe = probes(language, emitted_bundle, with_modules=False)
    manifest = manifests.read(emitted_bundle / "manifest.json")
    questions = [*every_choice(manifest), *with_sizes_set(manifest, random.Random(0))]
    answers = {tuple(compare(probe, emitted_bundle, name, questions, tmp_path)) for name in builtin_names()}
    assert len(answers) >= 6  # the profiles do differ


SUBGROUPS = "#extension GL_KHR_shader_subgroup_arithmetic : require\n"
INTEGERS = "".join(f"layout(constant_id = {n}) const {t} {x} = 1;" for n, (t, x) in enumerate([("int", "A"), ("int", "B"), ("uint", "U"), ("uint", "V")], 1))  # fmt: skip
FORMULAS = [
    "A + B", "A - B", "A * B", "A / B", "A % B", "-A", "~A", "A << (U & 7u)", "A >> (U & 31u)", "A & B", "A | B", "A ^ B",
    "int(U / V)", "int(U % V)", "int(U >> (V & 31u))", "int(A < B) + 2 * int(A <= B) + 4 * int(A > B) + 8 * int(A >= B)",
    "int(U < V) + 2 * int(U <= V) + 4 * int(U > V) + 8 * int(U >= V)", "int(A == B) + 2 * int(A != B)",
    "int(A > 0 && B > 0) + 2 * int(A > 0 || B > 0) + 4 * int(!(A > 0)) + 8 * int((A > 0) == (B > 0)) + 16 * int((A > 0) ^^ (B > 0))",
    "int(int64_t(A) * int64_t(B) >> 30)",
]  # fmt: skip
KERNELS = {
    "ranked": (
        """
        tunable = ["tile", "wave"]
        axes = { dtype = ["f32", "f64"], only = [1], exact = [true, false], tile = [1024, 256, 64], wave = [32, 64, 16, 0] }
        constants.RCP_D = { default = false, vendors = { amd = true } }
        prefer = { small = { tile = [64] }, wide = { wave = [64, 0] } }
        where = ["exact or tile == 64"]
        dispatch = { tile = ["tile * 2", 3], fold = "y" }
        """,
        shader("dst[0] = subgroupAdd(uint(RCP_D)) + uint({{ 'double' if dtype == 'f64' else 'float' }}(dst[1]) / 3);", SUBGROUPS + "layout(constant_id = 0) const bool RCP_D = false;", "{{ tile }}"),
    ),
    "hosted": (
        """
        tunable = ["words"]
        axes = { words = [4096, 512, 1], wave = [32, 0] }
        constants = { DEPTH = { default = 2 }, FIXED = 3 }
        dispatch.fold = "x"
        """,
        """#version 450
        #extension GL_KHR_shader_subgroup_arithmetic : require
        layout(local_size_x_id = 0, local_size_y_id = 3) in;
        layout(constant_id = 1) const int DEPTH = 1;
        layout(constant_id = 2) const uint FIXED = 1;
        layout(binding = 0) buffer Out { uint dst[]; };
        shared uint parts[DEPTH * {{ words }}];
        shared vec3 more[FIXED];
        void main() { parts[dst[0]] = 1u; more[dst[1]].x = 2; barrier(); dst[2] = subgroupAdd(parts[dst[3]]) + uint(more[0].x); }
        """,
    ),
    "narrow": ("widths = [16, 32]\naxes.x = [8, 48, 128]", shader("dst[0] = subgroupAdd(dst[1]);", SUBGROUPS, "{{ x }}")),
    "varying": ("target = 'vulkan1.3'\naxes.wave = [32, 0]", shader("dst[0] = subgroupAdd(dst[1]);", SUBGROUPS, "64")),
    "robust": ("robust = true", shader()),
    "featured": (
        "axes.use = ['f16', 'i8', 'atomic', 'model', 'address']",
        """#version 450
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        #extension GL_EXT_shader_atomic_float : require
        #extension GL_KHR_memory_scope_semantics : require
        #extension GL_EXT_buffer_reference : require
        {% if use == 'model' %}
        #pragma use_vulkan_memory_model
        {% endif %}
        layout(binding = 0) buffer Out { {{ {'f16': 'float16_t', 'i8': 'int8_t'}.get(use, 'float') }} dst[]; };
        {% if use == 'address' %}
        layout(buffer_reference) buffer Far { float value; };
        layout(push_constant) uniform P { Far far; };
        {% endif %}
        void main() { {{ {'atomic': 'atomicAdd(dst[0], 1.0)', 'address': 'dst[0] = far.value'}.get(use, 'dst[0] *= dst[1]') }}; }
        """,
    ),
    "bound": (
        "axes.used = [1, 5]",
        """#version 450
        {% for n in range(5) %}
        layout(set = {{ n // 2 * 2 % 3 }}, binding = {{ n }}) buffer B{{ n }} { uint b{{ n }}[]; };
        {% endfor %}
        layout(set = 2, binding = 7, r32f) uniform image2D picture;
        layout(push_constant) uniform P { vec4 many[9]; };
        void main() { {% for n in range(used) %} b{{ n }}[0] = 1u; {% endfor %} }
        """,
    ),
    "matrix": (
        "target = 'vulkan1.3'\naxes.multiplies = [true, false]",
        """#version 450
        #extension GL_KHR_cooperative_matrix : require
        #extension GL_KHR_memory_scope_semantics : require
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        #pragma use_vulkan_memory_model
        layout(local_size_x_id = 0) in;
        layout(constant_id = 1) const uint M = 16, N = 16;
        layout(constant_id = 3) const uint K = 16;
        layout(binding = 0) buffer Out { float16_t dst[]; };
        void main() {
            coopmat<float16_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA> a;
            coopMatLoad(a, dst, 0, 16, 0);
        {% if multiplies %}
            coopmat<float16_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB> b;
            coopmat<float16_t, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator> c;
            coopMatLoad(b, dst, 0, 16, 0);
            coopMatLoad(c, dst, 0, 16, 0);
            coopMatStore(coopMatMulAdd(a, b, c), dst, 0, 16, 0);
        {% else %}
            coopMatStore(a, dst, 256, 16, 0);
        {% endif %}
        }
        """.replace("M = 16, N = 16;", "M = 16; layout(constant_id = 2) const uint N = 16;"),
    ),
}  # fmt: skip


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    """Kernels that between them meet every rule."""
    folder = tmp_path_factory.mktemp("rules")
    (source := folder / "kernels").mkdir()
    for name, (toml, glsl) in KERNELS.items():
        (source / f"{name}.toml").write_text(toml)
        (source / f"{name}.comp.j2").write_text(glsl)
    with Device("emulated:amd-rdna") as device:
        target = target_of(device)
    command = [*COMMAND, "build", "--source", source, "--out", folder]
    output(*command, "--emit", "c", "--emit", "rust")
    variants = {variant.name: variant for variant in manifests.read(folder / "manifest.json").variants}

    def winner(name, shape_class, driver=target.driver, mark=None):
        name = f"ranked_{name}"
        return Winner(target.name, driver, "ranked", "", shape_class, name, mark or fingerprint(variants[name]), 1.0)

    winners = [
        winner("f32_only1_exact_tile256_wave64_rcp_d", None),
        winner("f32_only1_exact_tile64_wave0_rcp_d", "unheard_of"),
        winner("f32_only1_no_exact_tile64_wave0_no_rcp_d", None),  # the vendor's constants come first
        winner("f64_only1_exact_tile64_wave0_rcp_d", None, driver="an older one"),
        winner("f64_only1_exact_tile256_wave0_rcp_d", "small", mark="stale"),
    ]
    write_winners(folder / "tuning.json", winners)
    output(*command)
    return folder


def with_constants(manifest, rng):
    def draw(kernel, values):
        interface = next(manifest.interfaces[v.interface] for v in manifest.variants if v.kernel == kernel)
        return tuple((c, rng.choice(values[c.id])) for c in interface.constants if c.id == 0 or (c.id in values and rng.random() < 0.8))  # fmt: skip

    hosted = {0: [1, 32, 48, 64, 128, 512, 1024, 2048], 1: [1, 2, 3, 4, 8, 16, 33], 3: [1, 1, 2, 4]}
    shapes = {0: [8, 32, 48, 64], 1: [8, 16], 2: [8, 16], 3: [8, 16]}
    grids = [(1, 1, 1), (0, 5, 1), (1000, 7, 1), (2**27, 2, 1), (3, 2**22, 1), (9, 9, 2), (2**52, 1, 1), (1, 2**40, 1)]
    for _ in range(30):
        yield Question("select", "hosted", constants=draw("hosted", hosted))
        yield Question("select", "matrix", {"multiplies": rng.random() < 0.5}, constants=draw("matrix", shapes))
        name = rng.choice([variant.name for variant in manifest.variants if variant.kernel == "hosted"])
        yield Question("pipeline", name, constants=draw("hosted", hosted), grid=rng.choice(grids))
        yield Question("pipeline", name, constants=draw("hosted", {0: [0, 32], 1: [-1, 0, 1], 2: [3, 4]}))
    yield from (Question("pipeline", variant.name, grid=rng.choice(grids)) for variant in manifest.variants)


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize(
    "profile",
    [
        *("minimum", "file", None),
        *(pytest.param(name, marks=pytest.mark.slow) for name in builtin_names() if name != "minimum"),
    ],
)
def test_every_rule_with_the_hosts_constants(language, profile, awkward, probes, tmp_path):
    if profile == "file":  # it has cooperative matrices
        report = json.loads(json.dumps(PROFILE))
        report["profiles"]["VP_TEST"]["api-version"] = "1.3.0"
        report["capabilities"]["device"]["features"]["Own"] = {"shaderFloat16": True, "storageBuffer16BitAccess": True}
        (profile := tmp_path / "gpu.json").write_text(json.dumps(report))
    manifest = manifests.read(awkward / "manifest.json")
    questions = [*every_choice(manifest), *with_constants(manifest, random.Random(0))]
    answers = compare(probes(language, awkward), awkward, profile and str(profile), questions, tmp_path)
    chosen = {answer for question, answer in zip(questions, answers, strict=True) if question.verb == "select"}
    assert "none" in answers and {"bound_used1", "robust"} <= chosen  # even the least device runs those two
    if profile == "amd-rdna":
        assert len({name for name in chosen if name.startswith("hosted")}) >= 3
        assert {"ranked_f32_only1_exact_tile256_wave64_rcp_d", "ranked_f32_only1_exact_tile64_wave0_rcp_d"} <= chosen
    if isinstance(profile, Path):
        assert {"matrix_multiplies", "matrix_no_multiplies"} <= chosen


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize(("vendor", "wave"), [(0x8086, 0), (0x10DE, 32)])
@pytest.mark.parametrize("has_range", [False, True])
def test_an_intel_gpu_that_cannot_be_told_a_size_is_not_trusted_to_run_the_one_it_reports(
    language, vendor, wave, has_range, awkward, probes, tmp_path
):
    report = json.loads(json.dumps(PROFILE))
    device = report["capabilities"]["device"]
    properties, control = device["properties"], "VkPhysicalDeviceSubgroupSizeControl"
    properties["VkPhysicalDeviceProperties"]["vendorID"] = vendor
    properties["VkPhysicalDeviceSubgroupProperties"]["subgroupSize"] = 32
    properties[f"{control}PropertiesEXT"] = {"minSubgroupSize": 8, "maxSubgroupSize": 32} if has_range else {}
    if has_range:
        device["extensions"]["VK_EXT_subgroup_size_control"] = 2
    else:
        del device["features"][f"{control}FeaturesEXT"]
    (profile := tmp_path / "gpu.json").write_text(json.dumps(report))
    question = Question("select", "ranked", {"dtype": "f32", "exact": True})
    answers = compare(probes(language, awkward), awkward, str(profile), [question], tmp_path)
    assert answers == [f"ranked_f32_only1_exact_tile256_wave{wave}_no_rcp_d"]


@pytest.mark.parametrize("language", LANGUAGES)
def test_selection_follows_a_description_that_the_host_lowered(language, awkward, probes, tmp_path):
    names = ["varying_wave0", "ranked_f32_only1_exact_tile64_wave32_rcp_d", "robust"]
    (file := tmp_path / "questions").write_text("\n".join(f"fit {name} - 1 1 1 0" for name in names))

    def fitting(minor, sizes):
        printed = emulated("amd-rdna", probes(language, awkward), file, str(minor), str(sizes))["printed"]
        return [name for name in re.findall("(?m)^answer (.*)", printed) if name != "none"]

    assert fitting(2, 32 | 64) == names[1:]
    assert fitting(3, 64) == names[::2]


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.slow
def test_sizes_follow_every_operation_on_constants(language, project, run_folder):
    """GLSL cannot compute a local size, so the result shows as whether shared memory is within the limit."""
    size = "((({{ formula }}) >> BIT) & 1) * 100000 + 1"
    declarations = f"#extension GL_EXT_shader_explicit_arithmetic_types : require\n{INTEGERS} layout(constant_id = 5) const int BIT = 0; shared uint parts[{size}];"  # fmt: skip
    project.kernel(
        f"axes.n = {list(range(len(FORMULAS)))}\nderived.formula = {json.dumps(f'{FORMULAS}[n]')}",
        shader("parts[dst[0]] = 1u; barrier(); dst[1] = parts[dst[2]];", declarations),
    )
    project.run("build", "--emit", language)
    manifest, rng = project.manifest(), random.Random(0)
    signed, unsigned = [0, 1, -1, 7, -7, 12, -12, 2**31 - 1, -(2**31)], [0, 1, 5, 12, 2**31, 2**32 - 1]
    values = {1: signed, 2: signed, 3: unsigned, 4: unsigned, 5: [0, 1, 2, 3, 4, 31]}
    questions = [
        Question("fit", v.name, constants=tuple((c, rng.choice(values[c.id])) for c in manifest.interfaces[v.interface].constants))
        for v in manifest.variants * 60
    ]  # fmt: skip
    probe = build_probe(language, project / "build", run_folder)
    assert set(compare(probe, project / "build", "nvidia", questions, project.path)) == {"none", *project.modules()}
