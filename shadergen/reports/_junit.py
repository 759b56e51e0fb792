"""Results as JUnit XML: a suite for each, and a test for each variant and each problem."""

import re
from collections.abc import Sequence
from xml.etree import ElementTree

from shadergen.tuning import Analysis, Benchmark
from shadergen.verify import ProgramRun, VariantResult, Verification, shared_findings


def _text(text: str) -> str:
    """XML cannot hold these characters, even escaped."""
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)


def _add_variant(suite: ElementTree.Element, variant: VariantResult, verification: Verification) -> None:
    test = ElementTree.SubElement(suite, "testcase", classname=_text(variant.kernel), name=_text(variant.name))
    test.set("time", f"{sum(run.seconds for run in variant.runs):.3f}")
    findings = [f"{shared.finding}\n  {shared.where}" for shared in shared_findings([variant])]
    objection = variant.objection(strict=verification.strict)
    if objection or variant.status not in ("passed", "checked"):
        message = _text(objection or f"{variant.status}: {variant.reason}")
        detail = ElementTree.SubElement(test, "failure" if objection else "skipped", message=message)
        detail.text, findings = _text("\n".join([*findings, *(r.replay for r in variant.runs if r.replay)])), []
    runs = [f"{run.mode} at width {run.width}: {run.status}, {run.cases} cases" for run in variant.runs]
    lines = [*findings, *variant.changes, *runs, f"seed {verification.seed}"]
    ElementTree.SubElement(test, "system-out").text = _text("\n".join(lines))


def _add_problem(suite: ElementTree.Element, problem: str, details: Sequence[str] = ()) -> None:
    test = ElementTree.SubElement(suite, "testcase", classname="shadergen", name=_text(problem.split("\n")[0]))
    ElementTree.SubElement(test, "failure", message=_text(problem)).text = _text("\n".join([problem, *details]))


def _add_measured(root: ElementTree.Element, result: Analysis | Benchmark) -> None:
    command = "analyze" if isinstance(result, Analysis) else "bench"
    suite = ElementTree.SubElement(root, "testsuite", name=_text(f"{command}: {result.device}"))
    for verdict in result.verdicts():
        kernel = f"{command}.{verdict.kernel}"  # apart from the test of the same variant that verify gives
        test = ElementTree.SubElement(suite, "testcase", classname=_text(kernel), name=_text(verdict.variant))
        if verdict.failures:
            failure = ElementTree.SubElement(test, "failure", message=_text(verdict.failures[0]))
            failure.text = _text("\n".join(verdict.failures))
        elif verdict.skipped is not None:
            ElementTree.SubElement(test, "skipped", message=_text(verdict.skipped))
    for problem in result.problems():
        _add_problem(suite, problem)


def junit_xml(verifications: Sequence[Verification], measured: Sequence[Analysis | Benchmark]) -> bytes:
    root = ElementTree.Element("testsuites", name="shadergen")
    for verification in verifications:
        suite = ElementTree.SubElement(root, "testsuite", name=_text(verification.device))
        for variant in verification.variants:
            _add_variant(suite, variant, verification)
        refusals = verification.refusals if isinstance(verification, ProgramRun) else []
        for problem in verification.problems:
            _add_problem(suite, problem, [f"refused: {refusal}" for refusal in refusals])
    for result in measured:
        _add_measured(root, result)
    for suite in root:
        for attribute, path in (("tests", "testcase"), ("failures", "*/failure"), ("skipped", "*/skipped")):
            suite.set(attribute, str(len(suite.findall(path))))
        suite.set("errors", "0")
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"
