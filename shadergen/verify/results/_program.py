"""Turns what the driver recorded of a program into a result like that of `verify`."""

from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from shadergen.base.errors import ShadergenError
from shadergen.base.files import relative_path, write_atomically
from shadergen.base.workers import Pool
from shadergen.generate import DebugBuild, debug_builds
from shadergen.saved import saved_folder, saved_name
from shadergen.verify.cases import Build
from shadergen.verify.executing import Stopped
from shadergen.verify.results._evidence import Evidence, RunEvidence
from shadergen.verify.results._status import unused_allows, variant_result
from shadergen.verify.results._tracing import traced
from shadergen.verify.results._types import ProgramRun, shared_findings

if TYPE_CHECKING:  # `verify` alone has no use for Vulkan's declarations, which the driver loads
    from shadergen.driver import DeviceProperties, ProgramRecord

NOT_IN_PROJECT = "(not in the project)"  # stands where a kernel's name would


class _Pipelines(dict[str, Evidence]):
    """By name, in the order in which the program first used them."""

    def __init__(self, build: Build | None) -> None:
        self._build = build
        self.variants = {variant.name: variant for variant in build.manifest.variants} if build else {}

    def __missing__(self, name: str) -> Evidence:
        if self._build and name in self.variants:
            return self.setdefault(name, Evidence.of(self._build.manifest, self.variants[name]))
        return self.setdefault(name, Evidence(name, NOT_IN_PROJECT if self._build else "modules"))


def program_result(
    record: "ProgramRecord", device: "DeviceProperties", build: Build | None, *, fail_on_warnings: bool
) -> ProgramRun:
    """It also writes the dispatches that the driver kept into the project."""
    pipelines = _Pipelines(build)
    for ran in record.dispatches:
        for name in dict.fromkeys([ran.pipeline, *ran.variants]):
            run = pipelines[name].run_at(ran.width)
            run.cases, run.seconds = run.cases + 1, run.seconds + ran.seconds
    for printed in record.printed:
        pipelines[printed.pipeline].run_at(printed.width).printed += printed.lines
    problems = [*record.problems, *_add_findings(record, pipelines, build)]
    never_ran = [name for name in pipelines.variants if name not in pipelines]
    for name in never_ran:
        pipelines[name].runs[0] = RunEvidence("emulated", stopped=Stopped("no_cases", "the program never ran it"))
    variants = [variant_result(evidence, fail_on_warnings=fail_on_warnings) for evidence in pipelines.values()]
    return ProgramRun(
        device.target.name,
        0,
        variants,
        device.target.driver,
        problems=problems,
        unused_allows=unused_allows(build.manifest, pipelines.values()) if build and not problems else [],
        command=record.command,
        exit_status=record.exit_status,
        dispatches=len(record.dispatches),
        emulator_seconds=round(sum(ran.seconds for ran in record.dispatches), 3),
        driver_seconds=round(sum(ran.driver_seconds for ran in record.dispatches), 3),
        refusals=record.refusals,
        hidden=device.hidden,
        findings=[shared.finding for shared in shared_findings(variants)],
        never_ran=never_ran,
    )


def _add_findings(record: "ProgramRecord", pipelines: _Pipelines, build: Build | None) -> list[str]:
    """Returns what kept a finding from being traced or saved. The project may have changed while the program ran."""
    names = {found.finding.pipeline for found in record.found if not found.is_allowed} & pipelines.variants.keys()
    debug, problems = dict[str, DebugBuild](), []
    if build and names:
        try:
            with Pool(build.options.jobs) as pool:
                variants = [pipelines.variants[name] for name in names]
                debug = debug_builds(build.project, build.options, variants, pool, as_shipped=names)
        except (ShadergenError, OSError) as error:
            problems.append(f"the findings could not be traced to their lines\n{error}")
    root, already_saved = build.project.root if build else Path.cwd(), set()
    for found in record.found:
        finding, evidence = found.finding, pipelines[found.finding.pipeline]
        if not found.is_allowed:
            finding = traced(finding, record.modules[found.module], debug.get(evidence.name), root)
        if build and found.saved and (key := (finding.source_key, finding.line or evidence.name)) not in already_saved:
            already_saved.add(key)
            try:
                finding = replace(finding, saved=_save(record.saved[found.saved], evidence, build))
            except (ShadergenError, OSError) as error:
                problems.append(f"a dispatch of {evidence.name} could not be saved: {error}")
        evidence.findings.append(finding)
        evidence.run_at(finding.widths[0])
    return list(dict.fromkeys(problems))


def _save(dispatch: bytes, evidence: Evidence, build: Build) -> str:
    """Returns the file's path within the project."""
    path = saved_folder(build.kernel_files[evidence.kernel]) / saved_name(evidence.name, dispatch)
    write_atomically(path, dispatch)
    return relative_path(path, build.project.root)
