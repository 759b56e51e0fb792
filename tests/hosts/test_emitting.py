"""What C, C++ and Rust hosts and their build systems get."""

import shutil

import pytest
from compiling import cmake, needs, needs_vulkan, on_lavapipe, output
from projects import COMMAND, ROOT, shader, validation_layer

from shadergen.generate import _emit
from shadergen.targets import Winner, write_winners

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
    shards = list((hosted / "build").glob("shaders_[0-9]*.c"))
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
        "build/shaders_vulkan.c",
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
@pytest.mark.slow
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
    cmake()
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


@needs("cc")
def test_a_program_that_uses_only_the_table_needs_no_vulkan_and_keeps_its_own_names(project):
    project.kernel(glsl=shader("dst[0] = N;", "layout(push_constant) uniform P { uint N; };"))
    project.run("build", "--emit", "c")
    # The compiler's own headers, and stand-ins for the C library's, leave no Vulkan to be found.
    own = output("cc", "-print-file-name=include", text=True).strip()
    project.write({"main.c": '#define N 5\n#include "shaders.h"\ntypedef int shadergen_k_push, shadergen_device;\n'})
    flags = ["-std=c99", "-pedantic", "-Werror", "-fsyntax-only", "-ffreestanding", "-nostdinc", f"-I{own}", "-Ibuild"]
    output("cc", *flags, "main.c", "build/shaders_vulkan.c", "build/shaders_0.c")


def test_emitted_selection_follows_the_tuning_file(hosted):
    hosted.run("build", "--emit", "c")
    write_winners(hosted / "build/tuning.json", [Winner("Some GPU", "1", "k", "", None, "k2", "", 1.0)])
    hosted.run("build", "--check", status=1)
    hosted.run("build", "--depfile")
    assert '"Some GPU"' in (hosted / "build/shaders_vulkan.c").read_text()
    assert "tuning.json" in (hosted / "build/manifest.d").read_text()
    (hosted / "build/tuning.json").unlink()
    hosted.run("build")
    assert '"Some GPU"' not in (hosted / "build/shaders_vulkan.c").read_text()


@needs("cmake")
@needs_vulkan
@pytest.mark.slow
def test_two_libraries_enable_their_features_on_one_device(project):
    for name, type in (("a", "double"), ("b", "float16_t")):
        declarations = f"#extension GL_EXT_shader_explicit_arithmetic_types : require\nlayout(push_constant) uniform P {{ float {name}; }};"
        project.write(
            {
                f"{name}/k.toml": "",
                f"{name}/k.comp": shader(f"dst[0] = uint({type}({name}) * {type}(dst[1]));", declarations),
            }
        )
    write_winners(project / "tuned.json", [Winner("Some GPU", "1", "k", "", None, "k", "", 1.0)])
    project.write(
        {
            "main.cpp": """
                #include <vulkan/vulkan.h>
                #include "a_vulkan.h"
                #include "math_vulkan.h"
                int main() {
                    VkApplicationInfo application{VK_STRUCTURE_TYPE_APPLICATION_INFO};
                    VkInstanceCreateInfo start{VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, nullptr, 0, &application};
                    const float priority = a_k_push{1}.a * math_k_push{1}.b;
                    VkDeviceQueueCreateInfo queue{VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, nullptr, 0, 0, 1, &priority};
                    VkDeviceCreateInfo info{VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, nullptr, 0, 1, &queue};
                    VkInstance instance; VkPhysicalDevice gpu; VkDevice device; uint32_t one = 1;
                    a_device a; a_features a_needs; a_pipeline a_made;
                    math_device b; math_features b_needs; math_pipeline b_made;
                    application.apiVersion = VK_API_VERSION_1_1;
                    if (vkCreateInstance(&start, nullptr, &instance) || vkEnumeratePhysicalDevices(instance, &one, &gpu) < 0 ||
                        a_describe(vkGetInstanceProcAddr, instance, gpu, &a) || math_describe(vkGetInstanceProcAddr, instance, gpu, &b) ||
                        a_enable(&a, nullptr, 0, &a_needs, &info) || math_enable(&b, nullptr, 0, &b_needs, &info) ||
                        vkCreateDevice(gpu, &info, nullptr, &device) ||
                        a_create_pipeline(&a, device, A_VARIANT_K, nullptr, &a_made) ||
                        math_create_pipeline(&b, device, math_select_k(&b, nullptr), nullptr, &b_made)) return 1;
                    a_destroy_pipeline(&a_made);
                    math_destroy_pipeline(&b_made);
                    if (a_create_pipeline(&a, device, MATH_VARIANT_K, nullptr, &a_made) != VK_ERROR_FEATURE_NOT_PRESENT) return 2;
                    vkDestroyDevice(device, nullptr);
                    vkDestroyInstance(instance, nullptr);
                }
            """,
            "CMakeLists.txt": """
                cmake_minimum_required(VERSION 3.18)
                project(two CXX)
                find_package(Shadergen REQUIRED)
                shadergen_add_library(a SOURCE a FILES 1 TUNING tuned.json)
                shadergen_add_library(math SOURCE b FILES 1)
                find_package(Vulkan REQUIRED)
                add_executable(two main.cpp)
                target_link_libraries(two a math Vulkan::Vulkan)
            """,
        }
    )
    cmake()
    assert output("out/two", env=on_lavapipe(validation_layer())) == b""
    assert '"Some GPU"' in (project / "out/a.shadergen/shaders_vulkan.c").read_text()


@needs("cmake", "cc")
@pytest.mark.parametrize("mode", ["BOTH", "ONLY"])
def test_a_cross_build_runs_the_build_machines_shadergen(project, mode):
    project.kernel()
    project.write(
        {
            "sysroot/usr/bin/shadergen": "#!/bin/sh\nexit 126\n",
            "cross.cmake": f"""
                set(CMAKE_SYSTEM_NAME Linux)
                set(CMAKE_FIND_ROOT_PATH "{project / "sysroot"}")
                set(CMAKE_PREFIX_PATH "{project / "sysroot/usr"}")
                set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM {mode})
            """,
            "CMakeLists.txt": """
                cmake_minimum_required(VERSION 3.18)
                project(cross C)
                find_package(Shadergen REQUIRED)
                shadergen_add_library(mine SOURCE templates FILES 1)
            """,
        }
    )
    (project / "sysroot/usr/bin/shadergen").chmod(0o755)
    tools = {"MAKE_PROGRAM": "make", "C_COMPILER": "cc", "AR": "ar", "RANLIB": "ranlib"}
    cmake(
        "-DCMAKE_TOOLCHAIN_FILE=cross.cmake", *(f"-DCMAKE_{name}={shutil.which(tool)}" for name, tool in tools.items())
    )
    assert (project / "out/libmine.a").exists()
