"""`import` takes the shader that a command read, or says that its folder is in doubt.

`a.comp` is both at the top and in `sub`, and `only.comp` is only in `sub`. In a log, RUN_A compiles the first.
"""

import tomllib

import pytest
from projects import shader

STAMP = "2026-01-02T03:04:05.1234567Z "


@pytest.fixture
def write(project):
    def write(log, encoding="utf-8"):
        parts = log.replace("HERE", str(project.path)).split("RUN_A")
        text = "".join(f"{part}glslc a.comp -o {n}.spv" for n, part in enumerate(parts[:-1])) + parts[-1]
        project.write(
            dict.fromkeys(("a.comp", "sub/a.comp", "sub/only.comp"), shader()) | {"log": text.encode(encoding)}
        )

    return write


@pytest.mark.parametrize(
    ("log", "folders"),
    [
        (
            f"{STAMP}make[1]: Entering directory 'sub'\n{STAMP}RUN_A\n{STAMP}make[1]: Leaving directory 'sub'\nRUN_A",
            "sub .",
        ),
        (f"job\tCompile it\t{STAMP}cd sub\n{STAMP}glslc \\\n{STAMP}a.comp -o 0.spv", "sub"),
        ("[03:04:05] + cd sub\n[03:04:06] + RUN_A", "sub"),
        ("web-1  | gmake[2]: Entering directory `HERE/sub'\nweb-1  | RUN_A", "sub"),
        ("#8 0.412 make[1]: Entering directory 'sub'\n#9 0.1 RUN_A\n#8 0.420 RUN_A", ". sub"),
        ("#7 [2/4] WORKDIR sub\n#8 [3/4] RUN cd ..\n#9 [4/4] RUN RUN_A", "sub"),
        ("#8 [3/4] RUN cd sub && make\n#8 0.4 RUN_A", "sub"),
        ("Step 2/4 : RUN cd sub\nStep 3/4 : RUN RUN_A", "."),
        ("##[group]Run cd sub\ncd sub\nRUN_A\n##[group]Run x\nRUN_A", "sub ."),
        ("make[1]: Verzeichnis „sub“ wird betreten\nRUN_A\nmake[1]: Verzeichnis „sub“ wird verlassen\nRUN_A", "sub ."),
        ("make[1]\xa0: on entre dans le répertoire «\xa0HERE/sub\xa0»\nRUN_A", "sub"),
        ("make: 进入目录“sub”\nRUN_A\nmake: 离开目录“sub”\nRUN_A", "sub ."),
        ("make[1]: Für das Ziel „sub“ ist nichts zu tun.\nmake: Nothing to be done for '/x/y'.\nRUN_A", "."),
        ("ninja: Entering directory `sub'\nRUN_A\n+ RUN_A", "sub ."),
        ("set -e\ncd sub\nRUN_A\ncd -\nRUN_A", "sub ."),
        ("mkdir -p sub && cd sub || exit 1\nRUN_A", "sub"),
        ("#!/bin/sh\ncd sub && RUN_A\nRUN_A", "sub sub"),
        ("[1/2] cd sub && RUN_A\n[2/2] RUN_A", "sub ."),
        ("cd sub && RUN_A\ncd sub && RUN_A\nRUN_A", "sub sub ."),
        ("pushd sub > /dev/null\nRUN_A\npopd > /dev/null\nRUN_A", "sub ."),
        ("pushd sub && RUN_A && popd && RUN_A", "sub ."),
        ("(\n  cd sub\n  RUN_A\n)\nRUN_A", "sub ."),
        ("(cd sub; RUN_A)\nRUN_A", "sub ."),
        ('cd "$(dirname "$0")/sub"\nRUN_A', "sub"),
        ("cd $ANYWHERE\ncd HERE/sub\nRUN_A", "sub"),
        ("env -C sub RUN_A\necho cd sub\nRUN_A", "sub ."),
        ("Push-Location sub\nRUN_A\nPop-Location\nRUN_A", "sub ."),
        ("setlocal\ncd /d %~dp0sub\nRUN_A\nendlocal\nRUN_A", "sub ."),
        ("C:\\p>RUN_A\nC:\\p\\sub>RUN_A", ". sub"),
        ("me@box:~/p$ cd $X\nme@box:~/p/sub$ RUN_A", "sub"),
    ],
)
def test_changes_of_folder_are_followed(project, write, log, folders):
    write(log)
    project.run("import", "log")
    kernels = [tomllib.loads(path.read_text()) for path in (project / "kernels").iterdir()]
    found = {v["name"]: "sub" if "sub" in kernel["template"] else "." for kernel in kernels for v in kernel["variants"]}
    assert found == {f"_{n}": folder for n, folder in enumerate(folders.split())}


@pytest.mark.parametrize(
    ("log", "reason"),
    [
        ("cd $DIR\nRUN_A", "`cd $DIR` leads to a folder that the log does not name"),
        ("popd\nRUN_A", "`popd` leads"),
        ("cd sub && RUN_A\nRUN_A", "it may have run in . or in sub"),
        ("+ make -s -C sub\nRUN_A", "it may have run in . or in sub"),
        ("cd /src/sub && make\nRUN_A", "/src/sub, which is not here"),
        ("Executing cd sub\nRUN_A", "may be a change of folder"),
        ("make[1]: `HERE/sub' dizinine giriliyor\nRUN_A", "run make with LC_ALL=C"),
        ("make[1]: Verzeichnis „sub“ wird betreten\nRUN_A", "run make with LC_ALL=C"),  # its quotes are not UTF-8
    ],
)
def test_a_folder_in_doubt_is_refused(project, write, log, reason):
    write(log, "cp1252")
    err = project.run("import", "log", status=1).err
    assert "log:2: error: its folder is in doubt" in err and reason in err


@pytest.mark.parametrize(
    "log", ["cd sub && RUN_A\nglslc only.comp -o b.spv", "cd $X\nglslc HERE/sub/only.comp -o b.spv"]
)
def test_a_doubt_that_cannot_matter_is_no_obstacle(project, write, log):
    write(log)
    project.run("import", "log")
    assert 'template = "../sub/only.comp"' in (project / "kernels/only.toml").read_text()
