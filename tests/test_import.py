import json
import os
import subprocess
import tomllib

import numpy as np
import pytest
from projects import glslc, shader, tool

from shadergen.runtime import load

SHADER = shader(
    "dst[0] = VALUE + EXTRA;", '#include "extra.h"\n#ifdef FLAG\n#undef EXTRA\n#define EXTRA 9u FLAG\n#endif'
)
FILES = {
    "src/a b.comp": SHADER,
    "src/kernel.glsl": SHADER,
    "src/x/same.comp": SHADER,
    "src/y/same.comp": SHADER,
    "src/draw.frag": "#version 450\nlayout(location = 0) out vec4 c;\nvoid main() { c = vec4(1); }\n",
    "one/extra.h": "#define EXTRA 1u\n",
    "two/extra.h": "#define EXTRA 2u\n",
    "gen/deep/.keep": "",
}
COMMANDS = r"""
glslc -DVALUE=1u -Ione "src/a b.comp" -o gen/plain.spv
glslc -O --target-env=vulkan1.2 -D'VALUE=(2u + 3u)' -DFLAG -I two -Ione src/a\ b.comp -o gen/fast.spv -MD -MF gen/x.d -MT x
glslc -Os -O0 -Werror -c "-DVALUE=max(1u,2u)" -DVALUE=7u -I./one 'src/a b.comp' -ogen/last-wins.spv > gen/log 2>&1
cd gen && glslc -g -O -fshader-stage=compute -DVALUE=3u -I../two ../src/kernel.glsl -o debug.spv && cd ..
(cd gen/deep; glslc -g -fshader-stage=comp "-DVALUE=F(2u)" "-DF(x)=x*x" -I../../one ../../src/kernel.glsl -o ../deep.spv)
glslc -Os --target-env=vulkan1.2 --target-spv=spv1.4 -DVALUE=4u -Ione \
    src/x/same.comp -o gen/same.comp.spv
glslc -DVALUE=5u -Ione src/y/same.comp -o gen/2d.spv; glslc -O src/draw.frag -o gen/draw.frag.spv
"""


def test_a_build_from_imported_commands_changes_no_byte(project, device):
    project.write(FILES)
    subprocess.run(["sh", "-ec", COMMANDS], env=os.environ | {"PATH": f"{tool('')}:{os.environ['PATH']}"}, check=True)
    log = "-- Found glslc: /usr/bin/glslc (it's new)\ncc -c main.c\n" + COMMANDS.replace(
        "\nglslc -DVALUE=1u", "\n[1/9] /opt/bin/glslc -DVALUE=1u"
    )
    project.write({"build.log": ("\ufeff" + log + COMMANDS).replace("\n", " \r\n").encode()})
    assert project.json("import", "build.log") == {"commands": 16, "variants": 8, "kernels": 5, "other_lines": 2}
    project.run("build")
    assert set(project.modules()) == {"plain", "fast", "last_wins", "debug", "deep", "same_comp", "_2d", "draw_frag"}
    for theirs in (project / "gen").glob("*.spv"):
        assert (project / "build" / theirs.name).read_bytes() == theirs.read_bytes(), theirs.name
    assert load("build", device).kernel("fast").variant.output == "fast.spv"


def test_make_changes_folder_and_outputs_with_one_name_keep_theirs(project):
    command = "glslc -DVALUE={0}u -I../../one same.comp -o ../../gen/{1}/k.spv"
    lines = [
        f"make[1]: Entering directory '{project / 'src' / name}'\n{command.format(n, name)}\nmake[1]: Leaving directory 'x'"
        for n, name in enumerate("xy")
    ]
    project.write(FILES | {"log": "\n".join(lines)})
    project.run("import", "log")
    project.run("build")
    assert {v.name: v.output for v in project.manifest().variants} == {"x_k": "x/k.spv", "y_k": "y/k.spv"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "glslc -finvert-y src/draw.frag -o a.spv",
            "log:1: error: the flag -finvert-y cannot be honoured",
        ),
        ("glslc --target-env=opengl src/draw.frag -o a.spv", "--target-env=opengl"),
        ("glslc -x cobol src/draw.frag -o a.spv", "-x cobol"),
        ("glslc src/draw.frag -o a.spv && spirv-opt --loop-unroll a.spv -o a.spv", "spirv-opt's flag --loop-unroll"),
        ("glslc src/draw.frag -o a.spv\nspirv-remap --do-everything -i a.spv -o .", "spirv-remap changes a.spv"),
        ("slangc a.slang -target spirv -o a.spv -obfuscate", "slangc's flag -obfuscate"),
        ("slangc a.slang -entry a -entry b -o a.spv", "at most one entry point"),
        (b"glslc -DX=Gr\xf6sse src/draw.frag -o a.spv", "a byte that is not UTF-8"),
        ("glslc @flags -o a.spv src/draw.frag", "@flags"),
        ("glslc -O 'src/draw.frag -o a.spv", "No closing quotation"),
        ("glslc gone.comp -o a.spv", "there is no shader gone.comp"),
        ("glslc src/draw.frag -o a.spv\nglslc -O src/draw.frag -o a.spv", "on line 1 both write a.spv"),
        ("cc main.c", "is a glslc command"),
        ("glslc -DX=$N src/draw.frag -o a.spv", "shell variable"),
        ("make[1]: Entering directory 'x'\nmake[1]: Entering directory 'y'\nglslc a.comp", "several folders"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(project, line, message):
    project.write(FILES | {"log": line})
    assert message in project.run("import", "log", status=1).err
    assert not (project / "kernels").exists()


def test_nothing_is_overwritten_unasked(project):
    project.write(FILES | {"log": "glslc src/draw.frag -o a.spv", "shadergen.toml": "# mine"})
    for command in (["import", "log"], ["init"]):
        assert "would replace shadergen.toml" in project.run(*command, status=1).err
    assert sorted(path.name for path in project.path.iterdir()) == ["gen", "log", "one", "shadergen.toml", "src", "two"]
    project.run("import", "log", "--force")
    assert project.json("build")["variants"] == 1


@pytest.mark.parametrize(
    "line",
    [
        '/bin/sh -c "cd src && glslc -DX=f(64) draw.frag -o a.spv"',
        "cmake -E chdir src glslc -DX=f(64) draw.frag -o a.spv &",
        "#12 3.4 Running: C:\\SDK\\glslc.exe -o a.spv src/draw.frag -w -Werror -DX=f(64)",
        "if true; then glslc '-DX=f(64)' src/draw.frag -o - > a.spv; fi",
        "(cd one && true) && glslc src/draw.frag -o a.spv -DX=f(64)>log </dev/null",
        "apt-get install glslc -o Dpkg::Use-Pty=0\n+ cd src\n+ glslc -DX=f(64) draw.frag -o a.spv &>log",
    ],
)
def test_commands_are_found_as_real_logs_wrap_them(project, line):
    project.write(FILES | {"log": line})
    project.run("import", "log")
    kernel = tomllib.loads((project / "kernels/draw.toml").read_text())
    assert kernel == {
        "template": "../src/draw.frag", "target": "vulkan1.0", "optimize": False, "defines": {"X": "f(64)"},
        "variants": [{"name": "a", "output": "a.spv"}],
    }  # fmt: skip


@pytest.mark.parametrize(
    "flags", ["-std=460", "-mfmt=c", "-mfmt=num -O", "-fnan-clamp", "-O -fpreserve-bindings", "-fauto-bind-uniforms"]
)
def test_each_rarer_flag_gives_what_glslc_gives(project, flags):
    unbound = "" if "auto" in flags else ", binding = 1"
    text = shader(
        "dst[0] = uint(clamp(float(dst[1]), 0.0, __VERSION__));",
        f"layout(std430{unbound}) buffer Unused {{ uint unused; }};",
    )
    project.write({"k.comp": text, "log": f"glslc {flags} k.comp -o k.out"})
    project.run("import", "log")
    for own in ([], ["--glslc", tool("glslc")]):
        project.run("build", *own)
        assert (project / "build/k.out").read_bytes() == glslc(*flags.split(), "k.comp")
    assert project.json("build", *own)["compiled"] == 0


def outputs(project):
    project.run("build")
    return {variant.output: variant.defines for variant in project.manifest().variants}


def test_a_windows_log_is_read(project):
    log = r"""
        1>  glslc.exe -DVALUE=1u -Ione src\x\same.comp -o gen\a.spv
        Build started in C:\bld\\
        2>C:\SDK\Bin\glslc.exe -DVALUE=2u -I "one" "src\a b.comp" ^
            -o gen\b.spv
        REM glslc.exe -DVALUE=3u -Ione src\x\same.comp -o gen\c.spv
        [1/2] GLSLC src/draw.frag
        ${GLSLC} -DVALUE=4u -Ione src/x/same.comp -o gen/d.spv
        cd /d src && glslc.exe -DVALUE=5u -I..\one y\same.comp -o ..\gen\e.spv
    """.replace("bld\\\\", "bld\\")
    project.write(FILES | {"log": log})
    project.run("import", "log")
    assert outputs(project) == {f"{name}.spv": {"VALUE": f"{n}u"} for name, n in zip("abde", "1245", strict=True)}


def test_prompts_and_changes_of_folder_in_a_windows_log_are_followed(project):
    log = r"""
        C:\proj>glslc.exe -DVALUE=1u -Ione src\x\same.comp -o gen\a.spv
        Copying to out<
        pushd src
        "glslc.exe" -DVALUE=2u -I..\one "y\same.comp" -o "..\gen\b.spv"
        popd
        cd src
        glslc.exe -DVALUE=3u -I..\one x\same.comp -o ..\gen\c.spv
    """.replace("<", "\\")
    project.write(
        FILES | {"log": log, "batch": r"glslc.exe src\x\same.comp -o %~dp0a.spv", "nul": "glslc a.comp -o \0"}
    )
    project.run("import", "log")
    assert outputs(project) == {f"{name}.spv": {"VALUE": f"{n}u"} for name, n in zip("abc", "123", strict=True)}
    assert "holds a shell variable" in project.run("import", "batch", status=1).err
    assert "nul:1: error: the log holds a NUL" in project.run("import", "nul", status=1).err


def test_a_posix_log_keeps_its_escapes_beside_a_windows_program(project):
    log = r"""
        /mnt/c/glslc.exe -DVALUE=uint\(1\) -Ione src/a\ b.comp -o a.spv
        ${GLSLC:-glslc} -Ione -DVALUE=uint\(2\)\
          src/x/same.comp -o b.spv
        glslc -Ione -DVALUE=7u%FOUR%3u -DFOUR=4u src/x/same.comp -o c.spv
    """
    project.write(FILES | {"log": log})
    project.run("import", "log")
    assert [defines["VALUE"] for defines in outputs(project).values()] == ["uint(1)", "uint(2)", "7u%FOUR%3u"]


def test_a_compilation_database_and_glslang_commands_are_read(project):
    entries = [
        {
            "directory": str(project / "src"),
            "arguments": ["glslc", "-DVALUE=(1u + 1u)", "-I../one", "a b.comp", "-o", "a.spv"],
        },
        {"directory": str(project.path), "command": "cc -c main.c", "file": "main.c"},
        {
            "directory": "gen",
            "command": "glslangValidator -V --target-env vulkan1.2 -S comp -Os -DVALUE=2u -I../two ../src/kernel.glsl -o b.spv",
        },
    ]
    project.write(FILES | {"compile_commands.json": "\ufeff" + json.dumps(entries, indent=1)})
    assert "the bytes may differ" in project.run("import", "compile_commands.json").err
    assert outputs(project) == {"a.spv": {"VALUE": "(1u + 1u)"}, "b.spv": {"VALUE": "2u"}}


def test_what_variants_share_is_written_once(project):
    wanted = {
        f"k_{a}_{b}.spv": {
            "VALUE": "1u",
            **{f"A_{key}": a for key in ("TYPE", "VECTOR", "MATRIX")},
            **{f"B_{key}": b for key in ("TYPE", "VECTOR", "MATRIX")},
        }
        for a in ("float", "half", "int", "uint", "long")
        for b in ("alpha", "beta", "gamma", "delta", "omega")
    }
    log = [
        f"glslc -Ione {' '.join(f'-D{n}={v}' for n, v in own.items())} src/x/same.comp -o {name}"
        for name, own in wanted.items()
    ]
    project.write(FILES | {"log": "\n".join(log)})
    project.run("import", "log")
    assert outputs(project) == wanted
    text = (project / "kernels/same.toml").read_text()
    assert '{ name = "k_half_beta", use = [' in text
    assert (text.count("A_TYPE"), text.count("B_TYPE"), text.count("VALUE")) == (5, 5, 1)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "cp1252"])
def test_a_log_is_read_as_windows_saves_it(project, encoding):
    project.write(FILES | {"log": "Größe: 3\r\nglslc src/draw.frag -o a.spv\r\n".encode(encoding)})
    assert project.json("import", "log") == {"commands": 1, "variants": 1, "kernels": 1, "other_lines": 1}


def test_a_database_is_json_however_it_is_spelt(project):
    entry = '{"command": "glslc src/%s -o a.spv", "\\u0064irectory": "."}'
    project.write(FILES | {"db": f"[{entry % 'draw.frag'}]", "gone.json": f"[{entry % 'gone.frag'}]", "cut.json": "[{"})
    assert project.json("import", "db")["variants"] == 1
    assert (
        "gone.json: error: entry 1: there is no shader src/gone.frag"
        in project.run("import", "gone.json", status=1).err
    )
    assert "not a compilation database" in project.run("import", "cut.json", status=1).err


@pytest.mark.parametrize(
    ("log", "optimize"),
    [
        ("glslc src/draw.frag -o a.spv && spirv-opt -O a.spv -o a.spv", True),
        ("glslc src/draw.frag -o tmp.spv\n${SPIRV_OPT} --target-env=vulkan1.0 -Os tmp.spv -o a.spv", "size"),
        ("glslc src/draw.frag -o - | spirv-opt -O - -o a.spv", True),
    ],
)
def test_a_chained_optimiser_is_followed_and_named(project, log, optimize):
    project.write(FILES | {"log": log + "\ndxc -spirv -T cs_6_0 b.hlsl -Fo b.spv\nspirv-opt -O b.spv -o b.spv"})
    err = project.run("import", "log").err
    assert "1 command ran spirv-opt" in err and "dxc is left out" in err and "spirv-opt is left out" in err
    kernel = tomllib.loads((project / "kernels/draw.toml").read_text())
    assert (kernel.get("optimize", True), kernel["variants"]) == (optimize, [{"name": "a", "output": "a.spv"}])


HLSL = "RWStructuredBuffer<uint> dst;\n[numthreads(1, 1, 1)] void fill() { dst[0] = VALUE; }\n"


def test_hlsl_commands_of_glslc_change_no_byte(project):
    commands = {
        "a.spv": "-x hlsl -fentry-point=fill -DVALUE=1 -O k.comp",
        "b.spv": "-fshader-stage=compute -fentry-point=fill -fhlsl-iomap -fauto-bind-uniforms -DVALUE=2 k.hlsl",
    }
    log = "\n".join(f"glslc {flags} -o {name}" for name, flags in commands.items())
    project.write({"k.comp": HLSL, "k.hlsl": HLSL, "log": log})
    project.run("import", "log")
    project.run("build")
    for name, flags in commands.items():
        assert (project / "build" / name).read_bytes() == glslc(*flags.split())


def test_commands_of_slangc_build_and_run(project, device):
    log = """
        slangc k.slang -target spirv -entry fill -stage compute -D VALUE=three() -Ilib -O2 -o a.spv -depfile a.d
        slangc.exe k.slang -profile cs_6_0+spirv_1_4 -entry fill -DVALUE=4 -I lib -g -fvk-u-shift 2 0 -O0 -o b.spv
        slangc k.slang -target metal -entry fill -o k.metal
    """
    project.write({"k.slang": "import three;\n" + HLSL, "lib/three.slang": "uint three() { return 3; }", "log": log})
    assert project.json("import", "log")["variants"] == 2
    project.run("build", "-j1")
    assert {name: module[5] for name, module in project.modules().items()} == {"a": 5, "b": 4}  # SPIR-V 1.x
    dst = np.zeros(1, np.uint32)
    with load("build", device) as lib:
        for name, value in (("a", 3), ("b", 4)):
            lib.kernel(name)(1, dst=dst)
            assert dst[0] == value
