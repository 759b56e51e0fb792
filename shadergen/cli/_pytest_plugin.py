"""`pytest --shadergen` gives a project one test for each variant.

Pytest loads this in every environment that has shadergen, so it imports nothing until asked.
"""

import argparse
import shlex
from collections.abc import Iterator
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("shadergen")
    group.addoption("--shadergen", action="store_true", help="add a test for each shader variant")
    group.addoption("--shadergen-args", default="", metavar="ARGS", help="globs and flags of `shadergen verify`")


@pytest.hookimpl(tryfirst=True)  # before -k deselects
def pytest_collection_modifyitems(session: pytest.Session, config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.option.shadergen or config.option.shadergen_args:
        items += session.genitems(_Variants.from_parent(session, name="shadergen", nodeid="shadergen"))


class _Variants(pytest.Collector):
    def collect(self) -> Iterator[pytest.Item]:
        from shadergen.base.errors import ShadergenError
        from shadergen.base.workers import Pool
        from shadergen.cli import _verify
        from shadergen.cli._common import CommandProject
        from shadergen.verify import VerifyOptions, unclaimed_dispatches

        parser = argparse.ArgumentParser("--shadergen-args", allow_abbrev=False)
        parser.add_argument("--json", action="store_true")
        parser.set_defaults(usage_error=parser.error)
        _verify.configure(parser)
        self.args = parser.parse_intermixed_args(shlex.split(self.config.option.shadergen_args))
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
        share, shares = self.args.shard
        for variant in variants[share - 1 :: shares]:
            yield _VariantTest.from_parent(self, name=variant.name, variant=variant)


class _VariantTest(pytest.Item):
    def __init__(self, *, variant: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._variant = variant

    def runtest(self) -> None:
        from shadergen.verify import NOTHING_RAN

        owner = self.parent
        assert isinstance(owner, _Variants)
        outcome = owner.project.verified(owner.built, [self._variant], owner.options, owner.pool)
        (result,), problems = outcome.variants, [problem for problem in outcome.problems if problem != NOTHING_RAN]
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
