"""Runs a program on the emulated device, and turns the driver's journal into a report."""

import shutil
import signal
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from shadergen.base.errors import ArgumentError
from shadergen.base.files import relative_path, sha256, write_atomically
from shadergen.base.workers import Pool
from shadergen.driver import Blocked, Found, Journal, Pose, Printed, Problem, Ran, Settings, environment, saved_folder
from shadergen.findings import Finding
from shadergen.generate import DebugBuild, debug_builds, own_place
from shadergen.verify._findings import count_distinct, locate, merged
from shadergen.verify._results import Run, VariantResult, Verification, shared_findings
from shadergen.verify._setup import Build
from shadergen.verify._worker import Sighting

PROGRAM, NOT_IN_PROJECT = "(the program)", "(not in the project)"  # stand where a kernel's name would


class ProgramRun(Verification, kw_only=True):
    """`variants` has the pipelines that the program used, and the project's variants that it never ran."""

    command: list[str]
    exit_status: int  # negative for a signal
    dispatches: int
    emulator_seconds: float  # of CPU time
    driver_seconds: float  # the same for all Vulkan commands, the emulator included
    problems: list[str]  # why the run fails, findings aside
    refusals: list[str]  # requests that got an error code
    hidden: list[str]  # what the profile has, and the emulated device lacks
    findings: list[Finding] = []  # each once
    never_ran: list[str] = []


def run_program(
    command: Sequence[str], settings: Settings, pose: Pose, build: Build | None, *, to_stderr: bool
) -> ProgramRun:
    """`to_stderr` keeps the program's own output off ours."""
    with tempfile.TemporaryDirectory(prefix="shadergen-") as scratch:
        journal = Journal(Path(scratch))
        journal.write_settings(settings)
        status = _execute(command, environment(journal.folder), to_stderr)
        entries = list(journal.entries())
        findings, silenced = _findings(journal, [e for e in entries if isinstance(e, Found)], build)
    ran = [entry for entry in entries if isinstance(entry, Ran)]
    reported = [entry for entry in entries if isinstance(entry, Problem)]
    problems = list(dict.fromkeys(entry.message for entry in reported if entry.is_fatal))
    refusals = list(dict.fromkeys(entry.message for entry in reported if not entry.is_fatal))
    if status and not problems:
        ending = f"was killed: {signal.strsignal(-status)}" if status < 0 else f"exited with status {status}"
        problems.append(f"the program {ending}")
    blocked = sum(entry.change for entry in entries if isinstance(entry, Blocked))
    if blocked and not problems:
        problems.append("the program ended with work that never ran, as it still waited for a semaphore or an event")
    if not ran and not any(entry.is_fatal for entry in reported):
        problems.append("nothing was dispatched, so nothing was checked")
    outcome = ProgramRun(
        pose.target.name,
        0,
        _results(ran, [entry for entry in entries if isinstance(entry, Printed)], findings, silenced, build),
        pose.target.driver,
        command=list(command),
        exit_status=status,
        dispatches=len(ran),
        emulator_seconds=round(sum(entry.seconds for entry in ran), 3),
        driver_seconds=round(sum(entry.driver_seconds for entry in ran), 3),
        problems=problems,
        refusals=refusals,
        hidden=pose.hidden,
    )
    outcome.never_ran = [variant.name for variant in outcome.variants if variant.status == "not_run"]
    outcome.findings = [shared.finding for shared in shared_findings(outcome.variants)]
    if problems:
        runs = [Run("failed", "emulated", pose.width, "\n".join([*problems, *refusals]))]
        outcome.variants.append(VariantResult(PROGRAM, PROGRAM, "failed", "emulated", runs[0].reason, runs))
    return outcome


def _execute(command: Sequence[str], variables: dict[str, str], to_stderr: bool) -> int:
    """Ctrl-C ends the program, and still gives the report."""
    if not shutil.which(command[0]):
        raise ArgumentError(f"there is no program {command[0]!r}", hint="write ./NAME for one in this folder")
    with subprocess.Popen(command, env=variables, stdout=2 if to_stderr else None) as program:
        try:
            return program.wait()
        except KeyboardInterrupt:
            program.terminate()
            return program.wait()


def _findings(
    journal: Journal, found: list[Found], build: Build | None
) -> tuple[dict[str, list[Finding]], dict[str, int]]:
    """By pipeline: its findings, and how many an `allow` silenced."""
    kept, silenced = [entry for entry in found if not entry.is_allowed], defaultdict(list)
    for entry in (entry for entry in found if entry.is_allowed):
        silenced[entry.pipeline].append(entry.fault)
    names, debug = {entry.pipeline for entry in kept}, dict[str, DebugBuild]()
    variants = {variant.name: variant for variant in build.manifest.variants if variant.name in names} if build else {}
    if build and variants:
        with Pool(build.options.jobs) as pool:
            debug = debug_builds(build.project, build.options, variants.values(), pool, as_shipped=variants)
    root, findings, saved = build.project.root if build else Path.cwd(), defaultdict(list), set()
    for entry in kept:
        spirv, twin = journal.module_path(entry.module).read_bytes(), debug.get(entry.pipeline)
        case = f"dispatch {entry.number}" if entry.groups else "its creation"
        located = locate(Sighting(entry.fault, case, entry.width), spirv, twin.place if twin else own_place, root)
        finding = replace(
            located, pipeline=entry.pipeline, constants=entry.constants, dispatch=entry.number, groups=entry.groups
        )
        if build and entry.saved and (key := (finding.source_key, finding.line or entry.pipeline)) not in saved:
            saved.add(key)
            data = (journal.folder / entry.saved).read_bytes()
            folder = saved_folder(build.kernel_files[variants[entry.pipeline].kernel])
            write_atomically(path := folder / f"{entry.pipeline}-{sha256(data)[:8]}.npz", data)
            finding = replace(finding, saved=relative_path(path, root))
        findings[entry.pipeline].append(finding)
    counts = {name: count_distinct(faults) for name, faults in silenced.items()}
    return {name: merged(own) for name, own in findings.items()}, counts


def _results(
    ran: list[Ran],
    printed: list[Printed],
    findings: dict[str, list[Finding]],
    silenced: dict[str, int],
    build: Build | None,
) -> list[VariantResult]:
    runs = defaultdict[str, dict[int, Run]](dict)

    def run_of(name: str, width: int) -> Run:
        return runs[name].setdefault(width, Run("checked", "emulated", width))

    for entry in ran:
        for name in dict.fromkeys([entry.pipeline, *entry.variants]):
            run = run_of(name, entry.width)
            run.cases, run.seconds = run.cases + 1, run.seconds + entry.seconds
    for output in printed:
        next(iter(runs[output.pipeline].values())).printed += output.lines
    for name, finding in ((name, finding) for name, own in findings.items() for finding in own):
        for run in [run_of(name, width) for width in finding.widths]:
            if finding.severity == "error" and not run.has_findings:
                run.status, run.reason, run.has_findings = "failed", finding.message, True
    kernels, results = {variant.name: variant.kernel for variant in build.manifest.variants} if build else {}, []
    for name in dict.fromkeys([*runs, *kernels]):
        own = list(runs[name].values()) or [Run("not_run", "emulated", reason="the program never ran it")]
        worst = min(own, key=lambda run: run.status != "failed")
        kernel, count = kernels.get(name, NOT_IN_PROJECT if build else "modules"), silenced.get(name, 0)
        results.append(
            VariantResult(name, kernel, worst.status, "emulated", worst.reason, own, findings.get(name, []), count)
        )
    return results
