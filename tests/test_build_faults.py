"""Whatever stops a build, the output is the old build or the new one."""

import os
import random
import resource
import signal
import time
from pathlib import Path

import pytest
from projects import python, shader, tool, wait_for

from shadergen.generate import _compile

# Each macro doubles the one before, so the preprocessor works for years on very little text.
ENDLESS = "#define A0 +0\n" + "".join(f"#define A{n + 1} A{n} A{n}\n" for n in range(60)) + "#if 1 A60\n#endif"


@pytest.fixture
def built(project):
    project.kernel("[axes]\nn = [1, 2, 3, 4]", shader("dst[0] = {{ n }}u;", "// more"))
    project.run("build")
    return project


def children(process):
    return [
        int(pid) for path in Path(f"/proc/{process.pid}/task").glob("*/children") for pid in path.read_text().split()
    ]


def busy_worker(process):
    """One that has run for long enough to be inside the compiler."""
    ticks = {pid: int(Path(f"/proc/{pid}/stat").read_text().split()[13]) for pid in children(process)}
    return next((pid for pid, used in ticks.items() if used > 80), None)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def hang_one_variant(project):
    project.edit("templates/k.comp.j2", "// more", "{% if n == 3 %}\n" + ENDLESS + "\n{% endif %}")


def test_a_failed_build_keeps_the_last_one_and_fails_again(built):
    before = built.tree()
    built.edit("templates/k.comp.j2", "{{ n }}u", "{{ 'oops' if n == 3 else n + 10 }}")
    for _ in range(2):
        assert "k_n3" in built.run("build", status=1).err
        assert built.tree() == before


@pytest.mark.slow
def test_a_compile_that_hangs_is_stopped_and_named(built, monkeypatch):
    monkeypatch.setattr(_compile, "COMPILE_SECONDS", 3)
    hang_one_variant(built)
    assert "did not finish in 3 s\n  in 1 of 4 variants, all with n=3: k_n3" in built.run("build", status=1).err


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV])
def test_a_worker_that_dies_is_named(built, number):
    before = built.tree()
    hang_one_variant(built)
    process = built.spawn("build", "-j1")
    os.kill(wait_for(lambda: busy_worker(process)), number)
    _, err = process.communicate()
    assert process.returncode == 1
    assert f"the compiler crashed ({signal.strsignal(number)})" in err
    assert "k_n3" in err
    assert built.tree() == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_build(built, number):
    hang_one_variant(built)
    process = built.spawn("build", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    worker = wait_for(lambda: busy_worker(process))
    process.send_signal(number)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    wait_for(lambda: not is_running(worker))


@pytest.mark.parametrize("cached", [False, True])
def test_a_full_disk_names_the_variant(built, cached):
    built.edit("templates/k.comp.j2", "{{ n }}u", "{{ n + 10 }}u")
    if cached:
        built.run("build", "--out", "elsewhere")
    before = built.tree()
    process = built.spawn("build", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)))
    _, err = process.communicate()
    assert process.returncode == 1
    assert "cannot write" in err
    assert "k_n1" in err
    assert built.tree() == before


def test_the_optimiser_failing_says_how_to_switch_it_off(project):
    wrapper = project / "bin/glslc"
    project.write(
        {"bin/glslc": f'#!/bin/sh\ncase " $* " in *" -O "*) echo no >&2; exit 1;; esac\nexec {tool("glslc")} "$@"\n'}
    )
    wrapper.chmod(0o755)
    project.kernel()
    assert "optimize = false" in project.run("build", "--glslc", wrapper, status=1).err
    project.kernel("optimize = false")
    project.run("build", "--glslc", wrapper)


@pytest.mark.slow
def test_a_build_killed_at_200_random_moments_is_old_or_new(built):
    """Forks of one warm process, killed at a random one of the build's calls on the file system."""
    ran = python("""
        import os, random, signal, sys
        from pathlib import Path
        from shadergen import manifest
        from shadergen.manifest import read_module
        from shadergen.generate import BuildOptions, build
        from shadergen.spec._layout import find_layout

        def write(version):
            Path("templates/k.toml").write_text(f'output = "{{{{ name }}}}.spv"\\n[axes]\\nn = [{version}, 3, {version + 4}]')

        def tree():
            return {p: p.read_bytes() for p in Path("build").rglob("*") if p.is_file()}

        def finish(moment=None):
            calls = 0
            def count(event, arguments):
                nonlocal calls
                calls += event == "open" or event.startswith(("os.", "shutil."))
                if calls == moment:
                    os.kill(os.getpid(), signal.SIGKILL)
            reader, writer = os.pipe()
            if not (child := os.fork()):
                sys.addaudithook(count)
                build(find_layout(), BuildOptions())
                os.write(writer, b"%d" % calls)
                os._exit(0)
            os.close(writer)
            os.waitpid(child, 0)
            with open(reader) as pipe:
                return pipe.read()

        whole = {}
        for version in (1, 2):
            write(version)
            build(find_layout(), BuildOptions())
            whole[version] = tree()
        write(1)
        calls, seen, rng = int(finish()), set(), random.Random(0)
        for round in range(200):
            version = 2 - round % 2
            write(version)
            finish(rng.randint(1, calls))
            now = manifest.read("build/manifest.json")
            for variant in now.variants:
                read_module(Path("build"), variant)
            assert any(tree()[Path("build/manifest.json")] == w[Path("build/manifest.json")] for w in whole.values())
            seen.add(now.variants[0].axes["n"] == version)
            build(find_layout(), BuildOptions())
            assert {p: d for p, d in tree().items() if "staging" not in p.parts} == whole[version], round
        assert seen == {True, False}
    """)
    assert ran.returncode == 0, ran.stderr


@pytest.mark.slow
def test_a_build_killed_while_compiling_leaves_the_next_one_right(built):
    rng = random.Random(0)
    for round in range(4):
        built.kernel("[axes]\nn = [1, 2, 3, 4]", shader(f"dst[{round + 1}] = {{{{ n }}}}u;"))
        process = built.spawn("build")
        wait_for(lambda process=process: process.poll() is not None or children(process))
        time.sleep(rng.uniform(0, 0.6))
        process.kill()
        process.communicate()
        assert len(built.modules()) == 4
    built.run("build")
    built.run("build", "--no-cache", "--out", "fresh")
    assert built.modules() == built.modules("fresh")


@pytest.mark.slow
def test_builds_at_once_share_a_cache_and_a_folder(built):
    built.edit("templates/k.comp.j2", "{{ n }}u", "{{ n + 10 }}u")
    processes = [built.spawn("build", "--out", out) for out in ("build", "build", "second")]
    assert [(process.communicate()[1], process.returncode) for process in processes] == [("", 0)] * 3
    assert built.tree() == built.tree("second")


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-4] + b"oops")])
@pytest.mark.parametrize("pattern", ["manifest.json", "modules/*", ".shadergen/state.json"])
def test_damaged_outputs_and_cache_entries_are_made_again(built, damage, pattern):
    before = built.tree()
    for path in [*(built / "build").glob(pattern), *Path(os.environ["SHADERGEN_CACHE"]).glob("entries/*/*")]:
        damage(path)
    assert built.json("build")["compiled"] == 4
    assert built.tree() == before


@pytest.mark.parametrize(
    "text",
    [
        "{% for i in range(100000) %}{% for j in range(100000) %}xxxxxxxxxx{% endfor %}{% endfor %}",
        "{% set line = 'x' * 1000000 %}{% for i in range(100000) %}{{ line }}{% endfor %}",
        "{{ 'x' * 10**10 }}",
    ],
)
def test_a_runaway_emit_template_is_refused_at_its_limit(project, text):
    project.kernel()
    project.write({"big.j2": text})
    error = project.run("build", "--emit", "big.j2", status=1).err
    assert error.startswith("big.j2") and "passes the limit of" in error
    assert not (project / "build/big").exists()
