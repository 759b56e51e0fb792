"""`pytest --shadergen` gives a project one test for each variant.

Pytest loads this in every environment that has shadergen, so it imports nothing until asked.
"""

import argparse
import shlex
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import pytest

_NOTHING_RAN = "shadergen", "nothing ran"  # a property of a test
_NOT_FOR_PYTEST = ("html", "junit", "sarif", "coverage", "trace")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("shadergen")
    group.addoption("--shadergen", action="store_true", help="add a test for each shader variant")
    group.addoption("--shadergen-args", default="", metavar="ARGS", help="globs and flags of `shadergen verify`")


@pytest.hookimpl(tryfirst=True)  # before -k deselects
def pytest_collection_modifyitems(session: pytest.Session, config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.option.shadergen or config.option.shadergen_args:
        items += session.genitems(_Variants.from_parent(session, name="shadergen", nodeid="shadergen"))


def pytest_sessionfinish(session: pytest.Session) -> None:
    """As with `shadergen verify`, to have verified nothing is a failure."""
    terminal = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.exitstatus != pytest.ExitCode.OK or not terminal:
        return
    reports = (report for kind in ("passed", "skipped", "xfailed") for report in terminal.stats.get(kind, ()))
    own = [report for report in reports if report.nodeid.startswith("shadergen::")]
    if own and all(_NOTHING_RAN in map(tuple, report.user_properties) for report in own):
        terminal.write_line("\nshadergen: nothing ran, so nothing was verified", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


class _Variants(pytest.Collector):
    def collect(self) -> Iterator[pytest.Item]:
        from shadergen.base.errors import ShadergenError
        from shadergen.base.workers import Pool
        from shadergen.cli import _verify
        from shadergen.cli._common import CommandProject
        from shadergen.targets import shard_of
        from shadergen.verify import VerifyOptions, unclaimed_dispatches

        parser = argparse.ArgumentParser("--shadergen-args", allow_abbrev=False)
        parser.add_argument("--json", action="store_true")
        parser.set_defaults(usage_error=parser.error)
        _verify.configure(parser)
        self.args = parser.parse_intermixed_args(shlex.split(self.config.option.shadergen_args))
        if given := [flag for flag in _NOT_FOR_PYTEST if getattr(self.args, flag)]:
            raise self.CollectError(f"--{given[0]} is only for the command `shadergen verify`")
        self.project, self.options = CommandProject(self.args), VerifyOptions(**_verify.flags_of(self.args))
        try:
            if self.args.against:
                self.project.refuse_own_folder(self.args.against)
            self.built, variants = self.project.built()
        except ShadergenError as error:
            raise self.CollectError(str(error)) from None
        if unclaimed := unclaimed_dispatches(self.built, {variant.kernel for variant in variants}):
            raise self.CollectError("\n".join(unclaimed))
        self.pool = Pool(self.args.jobs)
        self.config.add_cleanup(self.pool.__exit__)
        self._outcomes: dict[str, Any] = {}
        for variant in shard_of(self.built.manifest, variants, *self.args.shard):
            yield _VariantTest.from_parent(self, name=variant.name, variant=variant)

    @cached_property
    def _rivals(self) -> dict[str, list[Any]]:
        """For each selected variant, the selected ones of its request."""
        from shadergen.targets import requests

        selected = (item.variant for item in self.session.items if isinstance(item, _VariantTest))
        return {variant.name: group for group in requests(self.built.manifest, selected).values() for variant in group}

    def outcome_of(self, name: str) -> Any:
        """Rivals are verified together, as they must agree."""
        if name not in self._outcomes:
            rivals = self._rivals[name]
            outcome = self.project.verified(self.built, rivals, self.options, self.pool)
            self._outcomes |= {variant.name: outcome for variant in rivals}
        return self._outcomes[name]


class _VariantTest(pytest.Item):
    def __init__(self, *, variant: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.variant = variant

    def runtest(self) -> None:
        from shadergen.verify import NOTHING_RAN

        owner = self.parent
        assert isinstance(owner, _Variants)
        outcome = owner.outcome_of(self.name)
        (result,) = [result for result in outcome.variants if result.name == self.name]
        problems = [problem for problem in outcome.problems if problem != NOTHING_RAN]
        self.user_properties += [_NOTHING_RAN] * (NOTHING_RAN in outcome.problems)
        if objections := [*filter(None, [result.objection(strict=outcome.strict)]), *problems]:
            replays = [f"replay: {run.replay}" for run in result.runs if run.replay]
            pytest.fail("\n".join([*objections, *map(str, result.findings), *replays]), pytrace=False)
        for finding in result.findings:
            self.warn(pytest.PytestWarning(str(finding)))
        if result.status == "advisory":
            pytest.xfail(result.reason)
        if result.status not in ("passed", "checked"):
            pytest.skip(result.reason)

    def reportinfo(self) -> tuple[str, int, str]:
        return str(self.path), 0, self.name
