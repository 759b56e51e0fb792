"""Verification results as JUnit XML: a suite for each device, and a test for each run."""

import re
from collections.abc import Sequence
from xml.etree import ElementTree

from shadergen.verify._results import Verification


def _text(text: str) -> str:
    """XML cannot hold these characters, even escaped."""
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)


def junit_xml(verifications: Sequence[Verification]) -> bytes:
    root = ElementTree.Element("testsuites", name="shadergen")
    for verification in verifications:
        suite = ElementTree.SubElement(root, "testsuite", name=_text(verification.device))
        for variant in verification.variants:
            for run in variant.runs:
                name = variant.name + (f"[{run.mode}-{run.width}]" if len(variant.runs) > 1 else "")
                test = ElementTree.SubElement(suite, "testcase", classname=_text(variant.kernel), name=_text(name))
                test.set("time", str(run.seconds))
                if run.status != "passed":
                    tag = "failure" if run.status == "failed" else "skipped"
                    detail = ElementTree.SubElement(test, tag, message=_text(f"{run.status}: {run.reason}"))
                    detail.text = _text(run.replay or "")
                ElementTree.SubElement(
                    test, "system-out"
                ).text = f"{run.mode}, {run.cases} cases, seed {verification.seed}"
        for attribute, path in (("tests", "testcase"), ("failures", "*/failure"), ("skipped", "*/skipped")):
            suite.set(attribute, str(len(suite.findall(path))))
        suite.set("errors", "0")
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"
