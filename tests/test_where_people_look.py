"""SARIF, errors as JSON, the schemas for editors, and the manual's workflow."""

import json
import re
import subprocess

import jsonschema
import pytest
import tomli
from projects import ROOT, shader

from shadergen import toolchain
from shadergen.spec import schemas


def test_sarif_puts_each_finding_on_its_line_from_the_repositorys_root(project):
    racy = shader(
        "dst[0] = gl_LocalInvocationIndex;\n    if (gl_LocalInvocationIndex == 0u) dst[1] = dst[2] = dst[0];",
        local_size="2",
    )
    files = {
        "k.toml": "axes.n = [1, 2]",
        "k.comp": racy,
        "k.py": 'from shadergen.verify import Case\ndef cases(v, rng):\n    yield Case("a", 2, outputs={"dst": (3, "u4")})',
    }
    project.write(
        {".git/HEAD": "", "my gpu/shadergen.toml": ""}
        | {f"my gpu/templates/{name}": text for name, text in files.items()}
    )
    project.write(
        {
            "result.json": project.run(
                "verify", "--source", "my gpu/templates", "--emulate", "--sarif", "a.sarif", "--json", status=1
            ).out
        }
    )
    project.run("report", "result.json", "result.json", "--sarif", "again/a.sarif")
    sarif = json.loads((project / "a.sarif").read_text())
    assert sarif == json.loads((project / "again/a.sarif").read_text()) and sarif["version"] == "2.1.0"
    (run,) = sarif["runs"]
    assert [(r["ruleId"], r["level"]) for r in run["results"]] == [("race", "error"), ("race", "warning")]
    places = [r["locations"][0]["physicalLocation"] for r in run["results"]]
    assert [(p["artifactLocation"]["uri"], p["region"]["startLine"]) for p in places] == [
        ("my%20gpu/templates/k.comp", n) for n in (5, 6)
    ]
    assert run["results"][1]["relatedLocations"][0]["physicalLocation"]["region"]["startLine"] == 5
    assert len({r["partialFingerprints"]["shadergen/v1"] for r in run["results"]}) == 2


def test_sarif_of_a_command_that_failed_says_so(project):
    project.kernel(glsl=shader("nonsense;"))
    project.run("verify", "--sarif", "a.sarif", status=1)
    (invocation,) = json.loads((project / "a.sarif").read_text())["runs"][0]["invocations"]
    assert (
        not invocation["executionSuccessful"]
        and "nonsense" in invocation["toolExecutionNotifications"][0]["message"]["text"]
    )


def test_sarif_of_verify_and_of_run_can_be_uploaded_together(project):
    project.run("verify", "--sarif", "verify.sarif", status=1)
    project.run("run", "--as", "nvidia", "--sarif", "run.sarif", "--", "true", status=1)
    runs = [json.loads((project / f"{command}.sarif").read_text())["runs"][0] for command in ("verify", "run")]
    assert [run["automationDetails"]["id"] for run in runs] == ["shadergen-verify/", "shadergen-run/"]


def test_build_json_gives_each_error_with_its_file_and_line(project):
    project.kernel(glsl=shader("nonsense;"), name="a")
    project.kernel(glsl=shader(declarations="uint uint;"), name="b")
    errors = project.json("build", status=1)["errors"]
    assert [(e["file"], e["line"], e["severity"]) for e in errors] == [
        ("templates/a.comp.j2", 5, "error"),
        ("templates/b.comp.j2", 2, "error"),
    ]
    assert "'nonsense'" in errors[0]["message"]


def test_init_points_editors_to_schemas_that_its_files_pass(scale):
    for file in (scale / "shadergen.toml", scale / "templates/scale.toml"):
        schema = file.parent / re.match(r"#:schema (.*)", file.read_text())[1]
        jsonschema.validate(tomli.loads(file.read_text()), json.loads(schema.read_text()))


def test_the_schema_takes_every_kernel_file_of_ours():
    schema, files = (
        json.loads(schemas()["kernel.schema.json"]),
        [*ROOT.glob("templates/*/*.toml"), *ROOT.glob("examples/*/kernels/*.toml")],
    )
    texts = [
        text
        for page in ROOT.glob("docs/*.md")
        for text in re.findall(r"(?s)```toml\n(# templates/.*?)```", page.read_text())
    ]
    validator = jsonschema.Draft7Validator(schema)
    validator.check_schema(schema)
    assert len(files) > 10 and len(texts) > 5
    assert [
        error.message
        for text in (*texts, *(file.read_text() for file in files))
        for error in validator.iter_errors(tomli.loads(text))
    ] == []


@pytest.mark.parametrize(
    "text",
    [
        'tagret = "vulkan1.1"',
        'target = "vulkan9"',
        "axes.wave = [33]",
        "dispatch.fold = 'z'",
        "[[allow]]\nkind = 'race'",
        "constants.N.vlaues = [1]",
    ],
)
def test_the_schema_refuses_what_a_build_refuses(project, text):
    assert not jsonschema.Draft7Validator(json.loads(schemas()["kernel.schema.json"])).is_valid(tomli.loads(text))
    project.kernel(text)
    project.run("build", status=1)


@pytest.mark.slow
def test_the_manuals_workflow_passes_a_linter(project):
    (workflow,) = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text())
    linter = toolchain.Packages("actionlint", ("actionlint==1.7.12",)).install() / "bin/actionlint"
    done = subprocess.run([linter, "-"], input=workflow, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
