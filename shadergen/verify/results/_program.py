"""Turns what the driver recorded of a program's runs into a result like that of `verify`."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from shadergen.base.errors import ArgumentError, ShadergenError
from shadergen.base.files import relative_path
from shadergen.base.workers import Pool
from shadergen.findings import Finding
from shadergen.generate import DebugBuild, debug_builds
from shadergen.manifest import Allow
from shadergen.spec import ProjectLayout, project_allows
from shadergen.verify.cases import Build
from shadergen.verify.executing import Stopped
from shadergen.verify.results._baseline import Baseline
from shadergen.verify.results._coverage import Coverage
from shadergen.verify.results._evidence import Evidence, RunEvidence
from shadergen.verify.results._gathering import count_known, place_in_repository, shared_findings, sources_of
from shadergen.verify.results._saving import save_dispatch, save_module
from shadergen.verify.results._status import unused_allows, variant_result
from shadergen.verify.results._tracing import Traceable, traced
from shadergen.verify.results._types import FileCoverage, ProgramRun

if TYPE_CHECKING:  # `verify` alone has no use for Vulkan's declarations, which the driver loads
    from shadergen.driver import Found, ProgramRecord, Shader

NOT_IN_PROJECT = "(not in the project)"  # stands where a kernel's name would


class _Pipelines(dict[str, Evidence]):
    """By name, in the order in which the program first used them. The driver has already applied `allow`s."""

    def __init__(self, build: Build | None) -> None:
        self._build = build
        self.variants = {variant.name: variant for variant in build.manifest.variants} if build else {}

    def of(self, name: str, variant: str, allows: Sequence[Allow]) -> Evidence:
        """`variant` is one that has the pipeline's module."""
        if name not in self:
            if self._build and variant in self.variants:
                self[name] = Evidence.of(self._build.manifest, self.variants[variant])
                self[name].name = name
            else:
                self[name] = Evidence(name, NOT_IN_PROJECT if self._build else "modules", allows)
        return self[name]


class ProgramReport:
    """`build` is None if the project has no kernels, or if there is no project."""

    def __init__(self, layout: ProjectLayout, build: Build | None, *, saves: bool) -> None:
        self._layout, self._build, self._saves, self._allows = layout, build, saves, project_allows(layout)
        self._pipelines, self._problems = _Pipelines(build), list[str]()
        self._debug: dict[str, DebugBuild] = {}
        self._already_saved: set[object] = set()
        self._covered: dict[str, DebugBuild] = {}

    def ask_for_coverage(self) -> dict[str, bytes]:
        """Gives the unoptimised modules that the driver must run for it, by variant."""
        if not (build := self._build):
            raise ArgumentError("coverage is that of a project's kernels, and there are none here")
        with Pool(build.options.jobs) as pool:
            self._covered = debug_builds(build.project, build.options, build.manifest.variants, pool, as_shipped=())
        return {name: debug.unoptimized for name, debug in self._covered.items() if debug.unoptimized}

    def _coverage(self, records: Sequence["ProgramRecord"]) -> list[FileCoverage]:
        coverage = Coverage()
        for name, debug in self._covered.items():
            coverage.add(
                name, debug, sum((record.visits[name] for record in records if name in record.visits), Counter())
            )
        return coverage.files(self._layout.root, with_counts=True)

    def result(
        self,
        command: list[str],
        records: Sequence["ProgramRecord"],
        baseline: Baseline | None,
        *,
        fail_on_warnings: bool,
    ) -> ProgramRun:
        """It also writes the dispatches that the driver kept."""
        pipelines, build = self._pipelines, self._build
        self._build_with_lines(records)
        for record in records:
            self._add(record, record.label if len(records) > 1 else "")
        problems, never_ran = list(dict.fromkeys(self._problems)), [n for n in pipelines.variants if n not in pipelines]
        for name in never_ran:
            stopped = Stopped("no_cases", "the program never ran it")
            pipelines.of(name, name, ()).runs[0] = RunEvidence("emulated", stopped=stopped)
        if baseline:
            baseline.excuse(pipelines.values())
        gone = baseline.finish(lambda entry: not problems) if baseline else []
        variants = [variant_result(evidence, fail_on_warnings=fail_on_warnings) for evidence in pipelines.values()]
        coverage = self._coverage(records)
        return ProgramRun(
            " and ".join(dict.fromkeys(record.device.target.name for record in records)),
            0,
            variants,
            records[0].device.target.driver,
            problems=problems,
            unused_allows=[] if problems else self._unused_allows(),
            known=count_known(pipelines.values()),
            gone_from_baseline=gone,
            folder=place_in_repository(self._layout.root),
            coverage=coverage,
            sources=sources_of(variants, coverage, self._layout.root),
            command=command,
            exit_status=next((record.exit_status for record in records if record.exit_status), 0),
            dispatches=sum(len(record.dispatches) for record in records),
            emulator_seconds=round(sum(ran.seconds for record in records for ran in record.dispatches), 3),
            driver_seconds=round(sum(record.driver_seconds for record in records), 3),
            refusals=list(dict.fromkeys(refusal for record in records for refusal in record.refusals)),
            hidden=list(dict.fromkeys(name for record in records for name in record.device.hidden)),
            findings=[shared.finding for shared in shared_findings(variants)],
            never_ran=never_ran if build else [],
        )

    def _unused_allows(self) -> list[Allow]:
        evidence = self._pipelines.values()
        used = {allow for seen in evidence for finding in seen.findings for allow in seen.allows_of(finding)}
        unused = unused_allows(self._build.manifest, evidence) if self._build else self._allows
        return [allow for allow in unused if allow not in used]

    def _build_with_lines(self, records: Sequence["ProgramRecord"]) -> None:
        """The project may have changed while the program ran."""
        found = [found for record in records for found in record.found if not found.is_allowed]
        names = {shader.variant for f in found for shader in (f.shader, f.other_shader) if shader and shader.variant}
        if (build := self._build) and names:
            try:
                with Pool(build.options.jobs) as pool:
                    variants = [self._pipelines.variants[name] for name in names]
                    self._debug = debug_builds(build.project, build.options, variants, pool, as_shipped=names)
            except (ShadergenError, OSError) as error:
                self._problems.append(f"the findings could not be traced to their lines\n{error}")

    def _add(self, record: "ProgramRecord", label: str) -> None:
        """`label` names the run, if it is one of several."""
        pipelines, allows = self._pipelines, self._allows
        for ran in record.dispatches:
            for name in dict.fromkeys([ran.pipeline, *ran.variants]):
                run = pipelines.of(name, name if name in ran.variants else ran.shader.variant, allows).run_at(ran.width)
                run.cases, run.seconds = run.cases + 1, run.seconds + ran.seconds
        for printed in record.printed:
            pipelines[printed.pipeline].run_at(printed.width).printed += printed.lines
        self._problems += [f"as {label}: {problem}" if label else problem for problem in record.problems]
        for found in record.found:
            evidence = pipelines.of(found.finding.pipeline, found.shader.variant, allows)
            finding = replace(found.finding, devices=[record.label] if label else [])
            evidence.findings.append(
                finding if found.is_allowed else self._saved(self._traced(finding, found, record), found, record)
            )
            evidence.run_at(finding.widths[0])

    def _traced(self, finding: Finding, found: "Found", record: "ProgramRecord") -> Finding:
        def traceable(shader: "Shader") -> Traceable:
            return Traceable(
                record.modules.get(shader.module, b""), self._debug.get(shader.variant), bool(shader.variant)
            )

        return traced(
            finding, traceable(found.shader), self._layout.root, traceable(found.other_shader or found.shader)
        )

    def _saved(self, finding: Finding, found: "Found", record: "ProgramRecord") -> Finding:
        key = finding.source_key, finding.line or finding.pipeline
        module, variant = found.shader.module, found.shader.variant
        dispatch = record.saved.get(found.saved or "")
        if not self._saves or not module or key in self._already_saved or (variant and not dispatch):
            return finding
        self._already_saved.add(key)
        try:
            if self._build and variant and dispatch:
                path = save_dispatch(
                    dispatch, variant, self._build.kernel_files[self._pipelines.variants[variant].kernel]
                )
            else:
                path = save_module(self._layout.root, module, record.modules[module], dispatch)
        except (ShadergenError, OSError) as error:
            self._problems.append(f"a dispatch of {finding.pipeline} could not be saved: {error}")
            return finding
        return replace(finding, saved=relative_path(path, self._layout.root))
