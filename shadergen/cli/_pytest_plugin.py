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
        from shadergen import ShadergenError
        from shadergen._workers import Pool
        from shadergen.cli._common import project_of, update
        from shadergen.cli._main import parse

        self.args: argparse.Namespace = parse(["verify", *shlex.split(self.config.option.shadergen_args)])
        try:
            self.project = project_of(self.args)
            result = update(self.args, self.project)
        except ShadergenError as error:
            raise self.CollectError(str(error)) from None
        self.manifest, self.pool = result.manifest, Pool(self.args.jobs)
        self.config.add_cleanup(self.pool.__exit__)
        share, shares = self.args.shard
        for variant in result.variants[share - 1 :: shares]:
            yield _VariantTest.from_parent(self, name=variant.name, variant=variant)


class _VariantTest(pytest.Item):
    def __init__(self, *, variant: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._variant = variant

    def runtest(self) -> None:
        from shadergen.cli._verify import verified

        owner = self.parent
        assert isinstance(owner, _Variants)
        (result,) = verified(owner.args, owner.project, owner.manifest, [self._variant], owner.pool).variants
        replays = "".join(f"\nreplay: {run.replay}" for run in result.runs if run.replay)
        if result.status == "failed" or (owner.args.strict and not result.complete):
            pytest.fail(result.reason + replays, pytrace=False)
        if result.status == "advisory":
            pytest.xfail(result.reason)
        if result.status != "passed":
            pytest.skip(result.reason)

    def reportinfo(self) -> tuple[str, int, str]:
        return str(self.path), 0, self.name
