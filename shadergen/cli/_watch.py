"""shadergen build --watch"""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path

import watchfiles

from shadergen._errors import ShadergenError
from shadergen._files import file_sha256
from shadergen._workers import Pool
from shadergen.cli._common import project_of
from shadergen.generate._build import Result, warm_up
from shadergen.manifest import Variant
from shadergen.spec._project import Project, absolute

_QUIET_MS = 20  # an editor's save is several events
_IDLE_MS = 1000


def watch(args: argparse.Namespace, build_once: Callable[..., Result]) -> int:
    with Pool(args.jobs) as pool:
        session = _Session(args, build_once, pool)
        session.rebuild()
        warm_up(pool, args.glslc)
        print("watching; Ctrl-C stops", file=sys.stderr)
        while True:
            session.follow()


class _Session:
    def __init__(self, args: argparse.Namespace, build_once: Callable[..., Result], pool: Pool) -> None:
        self._args, self._build_once, self._pool = args, build_once, pool
        self._project = project_of(args)
        self._inputs: set[str] = set()
        self._verified: dict[str, tuple[Variant, str | None]] = {}
        self._stamp = self._stamps()

    def _folders(self) -> set[Path]:
        """Shaders and includes may lie anywhere."""
        project = self._project
        folders = {
            project.root,
            project.source,
            *project.include_dirs,
            *(absolute(path).parent for path in self._inputs),
        }
        folders.update(Path(folder) for folder, _ in project.walk())
        return {folder for folder in folders if folder.is_dir()}

    def _stamps(self) -> dict[str, tuple[int, int]]:
        """What a build could depend on. Events only say when to look, so that none can be missed."""
        stamps, inputs = {}, set(map(os.path.normpath, self._inputs))
        for folder in self._folders():
            for entry in os.scandir(folder):
                if entry.path in inputs or entry.name.endswith((".toml", ".py", ".j2", ".comp")):
                    try:
                        stamps[entry.path] = entry.stat().st_mtime_ns, entry.stat().st_size
                    except FileNotFoundError:
                        continue
        return stamps

    def follow(self) -> None:
        """Rebuild on each change, until there are other folders to watch."""
        folders = self._folders()
        options = {"step": _QUIET_MS, "rust_timeout": _IDLE_MS, "yield_on_timeout": True, "recursive": False}
        for _ in watchfiles.watch(*folders, watch_filter=None, **options):  # type: ignore[arg-type]
            while self._stamps() != self._stamp:
                self.rebuild()
            if self._folders() != folders:
                return

    def rebuild(self) -> None:
        before = self._stamps()
        try:
            self._project = project_of(self._args)
            result = self._build_once(self._args, self._project, pool=self._pool, looked_at=self._inputs)
            if self._args.verify:
                self._verify(self._project, result)
        except ShadergenError as error:
            print(error._format("error"), file=sys.stderr, flush=True)
        except OSError as error:
            print(f"error: {error}", file=sys.stderr, flush=True)
        # A file saved during the build keeps its earlier stamp, and so is seen to differ.
        self._stamp = self._stamps() | before

    def _verify(self, project: Project, result: Result) -> None:
        from shadergen.cli._verify import print_outcome, verified

        cases = {name: file_sha256(path.with_suffix(".py")) for name, path in project.kernel_files().items()}
        now = {variant.name: (variant, cases[variant.kernel]) for variant in result.variants}
        if changed := [state[0] for name, state in now.items() if self._verified.get(name) != state]:
            with Pool(self._args.jobs) as pool:  # new workers, to read the cases files afresh
                print_outcome(verified(self._args, project, result.manifest, changed, pool))
        self._verified = now
