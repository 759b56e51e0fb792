"""Brings an output folder up to date."""

from functools import partial

from shadergen import manifest as manifests
from shadergen.generate._compiler import Compilers
from shadergen.generate._options import BuildOptions, BuildResult
from shadergen.generate._output import MANIFEST, Output
from shadergen.generate._stamps import Stamps
from shadergen.generate._survey import Survey
from shadergen.spec import ProjectLayout, check_globs


def build(project: ProjectLayout, options: BuildOptions) -> BuildResult:
    """What only compiling needs is imported late, since most builds have nothing to do."""
    stamps = Stamps(project.out if options.cache else None)
    output = Output(project.out, stamps)
    compilers = Compilers(project, options, output.state, stamps)
    survey = Survey(project, options, output, compilers)
    if survey.is_up_to_date and not options.check:
        return _unchanged(survey)
    from shadergen.generate._rebuild import Rebuild

    with output.read_only() if options.check else output.locked():
        return Rebuild(Survey(project, options, output, compilers)).run()


def _unchanged(survey: Survey) -> BuildResult:
    state, read = survey.output.state, partial(manifests.read, survey.project.out / MANIFEST)
    result = survey.result(read, state.totals, {**survey.last.inputs, "": state.emitted_from})
    if survey.options.globs:
        check_globs(survey.options.globs, survey.last.variants)
    for target in survey.options.required:
        from shadergen.targets import require_coverage

        require_coverage(result.manifest, target)
    return result
