"""shadergen build --watch"""

import argparse
import os
import sys
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

import watchfiles

from shadergen.base.errors import ShadergenError, formatted
from shadergen.base.files import file_sha256
from shadergen.base.workers import Pool
from shadergen.cli._common import CommandProject
from shadergen.generate import BuildResult, warm_up
from shadergen.spec import absolute

_QUIET_MS = 20  # an editor's save is several events
_IDLE_MS = 1000


def watch(args: argparse.Namespace, build_once: Callable[..., BuildResult]) -> int:
    with Pool(args.jobs) as pool:
        session = _Session(args, build_once, pool)
        session.rebuild()
        project = CommandProject(args)
        warm_up(pool, project.layout, project.build_options)
        print("watching; Ctrl-C stops", file=sys.stderr)
        while True:
            session.follow()


class _Session:
    def __init__(self, args: argparse.Namespace, build_once: Callable[..., BuildResult], pool: Pool) -> None:
        self._args, self._build_once, self._pool = args, build_once, pool
        self._command = CommandProject(args)
        self._project = self._command.layout
        self._inputs: set[str] = set()
        self._verified: Mapping[str, object] = {}
        self._cases_read: dict[str, dict[str, str | None]] = {}  # by kernel: files, and their hashes when read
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
                if entry.path in inputs or entry.name.endswith((".toml", ".py", ".j2", ".comp", ".slang", ".hlsl")):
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
            self._project = self._command.layout
            result = self._build_once(self._args, self._command, pool=self._pool, looked_at=self._inputs)
            if self._args.verify:
                self._verify(result)
        except ShadergenError as error:
            print(formatted(error), file=sys.stderr, flush=True)
        except OSError as error:
            print(f"error: {error}", file=sys.stderr, flush=True)
        # A file saved during the build keeps its earlier stamp, and so is seen to differ.
        self._stamp = self._stamps() | before

    def _verify(self, result: BuildResult) -> None:
        from shadergen.cli._outcome import print_outcome
        from shadergen.verify import VerifyOptions

        built, variants = self._command.built(result)
        options, hashed = VerifyOptions(self._args.device, files_read=self._cases_read), cache(file_sha256)

        states = {
            v.name: (v, built.manifest.kernels[v.kernel], hashed(built.source(v, options).path)) for v in variants
        }
        edited = {k for k, files in self._cases_read.items() if any(hashed(path) != was for path, was in files.items())}
        for kernel in edited:
            del self._cases_read[kernel]
        if changed := [v for v in variants if v.kernel in edited or self._verified.get(v.name) != states[v.name]]:
            with Pool(self._args.jobs) as pool:  # new workers, to read the cases files afresh
                print_outcome(self._command.verified(built, changed, options, pool))
        self._verified = states
        self._inputs.update(*self._cases_read.values())
