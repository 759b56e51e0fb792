"""What C, C++ and Rust hosts and their build systems get."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from projects import COMMAND, ROOT, shader

from shadergen import toolchain
from shadergen.generate import _emit

AWKWARD = '"); */ ??/ \\ ü\n{x}'
C_MAIN = """
#include <stdio.h>
#include "shaders.h"
int main(void) {
    const shadergen_variant *v = shadergen_find("k2");
    printf("%d %d %u %s %u %llu %s|", shadergen_find("k") == NULL, (int)shadergen_variant_count, v->local_size[0],
           v->constants[0].name, v->constants[0].id, (unsigned long long)v->constants[0].bits, v->requirements[0]);
    printf("%s|", v->axes[1].value);
    fwrite(v->code, 1, v->code_size, stdout);
}
"""
RUST_MAIN = """
#[allow(dead_code)] #[path = "build/shaders.rs"] mod shaders;
use std::io::Write;
fn main() {
    let v = shaders::find("k2").unwrap();
    print!("{} {} {} {} {} {} {}|", shaders::find("k").is_none() as u8, shaders::VARIANTS.len(), v.local_size[0],
           v.constants[0].name, v.constants[0].id, v.constants[0].bits, v.requirements[0]);
    print!("{}|", v.axes[1].1);
    for word in v.code() { std::io::stdout().write_all(&word.to_le_bytes()).unwrap(); }
}
"""


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {' and '.join(programs)}")


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout


@pytest.fixture
def hosted(project):
    toml = (
        f"name = 'k{{{{ n }}}}'\n[axes]\nn = [3, 2, 1]\ntext = ['''{AWKWARD}''']\n[constants.C]\nid = 4\ndefault = -2"
    )
    project.kernel(
        toml, shader("dst[0] = uint(double(dst[1]) / 3.0lf);", "layout(constant_id = 4) const int C = 0;", "{{ n }}")
    )
    project.write({"main.c": C_MAIN, "main.rs": RUST_MAIN})
    return project


def printed(project):
    return f"1 3 2 C 4 {2**32 - 2} feature:shaderFloat64|{AWKWARD}|".encode() + project.modules()["k2"]


@needs("cc", "c++")
@pytest.mark.parametrize("compiler", ["cc -std=c99", "c++ -x c++ -std=c++11"])
def test_emitted_c_holds_the_modules_and_the_table_in_capped_files(hosted, compiler, monkeypatch):
    monkeypatch.setattr(_emit, "C_FILE_BYTES", 3000)
    hosted.run("build", "--emit", "c")
    shards = list((hosted / "build").glob("shaders_*.c"))
    assert len(shards) == 3
    assert all(path.stat().st_size <= 3000 for path in shards)
    output(
        *compiler.split(),
        "-Wall",
        "-Wextra",
        "-pedantic",
        "-Werror",
        "-Ibuild",
        "main.c",
        "build/shaders.c",
        *shards,
        "-o",
        "host",
    )
    assert output("./host") == printed(hosted)


@needs("rustc")
def test_emitted_rust_does_the_like(hosted):
    hosted.run("build", "--emit", "rust")
    output("rustc", "-Dwarnings", "main.rs", "-o", "host")
    assert output("./host") == printed(hosted)


def test_emitted_files_never_go_stale(hosted):
    hosted.run("build", "--emit", "c")
    hosted.edit("templates/k.toml", "[3, 2, 1]", "[4]")
    hosted.run("build")
    assert '"k4"' in (hosted / "build/shaders.c").read_text()
    hosted.run("build", "--emit", "rust")
    assert not list((hosted / "build").glob("*.[ch]"))


@pytest.mark.parametrize(
    "runner", [pytest.param("make", marks=needs("make")), pytest.param("ninja", marks=needs("ninja"))]
)
def test_the_depfile_is_understood(project, runner):
    include = project / "templates/a dir/$x #1 ü.glsl"
    project.kernel(glsl=shader(declarations='#include "a dir/$x #1 ü.glsl"'), suffix="comp")
    # A new file in the root could be a project file, so the count and Ninja's log must not create one there.
    project.write({include: "// one", "runs": "", "logs/.keep": ""})
    command = f"{' '.join(COMMAND)} build --depfile && touch build/manifest.json && echo ran >> runs"
    project.write(
        {
            "Makefile": f"build/manifest.json:\n\t{command}\n-include build/manifest.d\n",
            "build.ninja": f"builddir = logs\nrule gen\n  command = {command}\n  depfile = build/manifest.d\nbuild build/manifest.json: gen\n",
        }
    )

    def runs():
        output(runner)
        return len((project / "runs").read_text().split())

    assert (runs(), runs()) == (1, 1)
    include.write_text("// two")
    assert (runs(), runs()) == (2, 2)
    project.kernel(name="new")
    assert runs() == 3


@needs("cmake", "cc")
@pytest.mark.skipif(not Path("/usr/include/vulkan/vulkan.h").exists(), reason="needs the Vulkan headers")
def test_the_c_example_builds_with_cmake_runs_without_python_and_sees_edits(project):
    shutil.copytree(ROOT / "examples/c_host", project.path, dirs_exist_ok=True)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    output("cmake", "-B", "out", "-DShadergen_DIR=" + project.run("--cmake-dir").out.strip(), env=env)
    output("cmake", "--build", "out")
    lavapipe = {"VK_DRIVER_FILES": str(toolchain.cpu_driver(fetch=True).icd)}
    assert output("out/saxpy", env=lavapipe) == b"saxpy_block64_factor3: all 1000 results are right\n"
    project.edit("kernels/saxpy.comp", "+=", "-=")
    output("cmake", "--build", "out")
    assert b"checking the result" in subprocess.run("out/saxpy", env=lavapipe, capture_output=True).stderr


@needs("cmake", "cc")
def test_two_libraries_in_one_program_keep_their_own_shaders(project):
    for name in "ab":
        push = "layout(push_constant) uniform P { uint n; vec4 v; };"
        project.write(
            {f"{name}/k.toml": "", f"{name}/k.comp": shader("dst[0] = n;", push, "3" if name == "a" else "5")}
        )
    project.write(
        {
            "main.c": """
                #include <stdio.h>
                #include "a.h"
                #include "b_lib.h"
                int main(void) {
                    const shadergen_variant *a = a_find("k"), *b = b_lib_find("k");
                    printf("%u %u %s %s %u %u", a->local_size[0], b->local_size[0], b->bindings[0].name,
                           b->push_members[1].name, b->push_members[1].offset, b->push_members[1].count);
                }
            """,
            "CMakeLists.txt": """
                cmake_minimum_required(VERSION 3.18)
                project(two C)
                find_package(Shadergen REQUIRED)
                shadergen_add_library(a SOURCE a FILES 1)
                shadergen_add_library(b-lib SOURCE b FILES 1)
                add_executable(two main.c)
                target_link_libraries(two a b-lib)
            """,
        }
    )
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    output("cmake", "-B", "out", "-DShadergen_DIR=" + project.run("--cmake-dir").out.strip(), env=env)
    output("cmake", "--build", "out")
    assert output("out/two") == b"3 5 dst v 16 4"


@needs("g++")
def test_a_project_emits_through_its_own_template(project):
    project.kernel()
    main = '#include <cstdio>\n#include "build/name_data.hpp"\nint main() { fwrite(k_data, 1, k_len, stdout); }'
    project.write({"name_data.hpp.j2": (ROOT / "examples/name_data.hpp.j2").read_bytes(), "main.cpp": main})
    project.write({"shadergen.toml": 'emit = ["name_data.hpp.j2"]'})
    project.run("build")
    output("g++", "-std=c++17", "main.cpp")
    assert output("./a.out") == project.modules()["k"]
    project.edit("name_data.hpp.j2", "_len =", "_size =")
    project.run("build")
    assert "k_size" in (project / "build/name_data.hpp").read_text()
    project.edit("name_data.hpp.j2", "variant.spirv", "variant.code")
    assert "name_data.hpp.j2:7: error: there is no 'code' here" in project.run("build", status=1).err
