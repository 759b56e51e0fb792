"""Finds where a command would pass though it checked nothing of what the user asked for."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from shadergen.base.errors import shown
from shadergen.verify.cases import Build
from shadergen.verify.results import Evidence, VariantResult


def empty_searches(build: Build, evidence: Mapping[str, Evidence]) -> Iterator[str]:
    """A search may be meant for only some variants, so all that share its file must have tried it in vain."""
    for path in sorted({build.cases_path(seen.kernel) for seen in evidence.values() if seen.empty_searches}):
        kernels = {kernel for kernel in build.kernel_files if build.cases_path(kernel) == path}
        names = [variant.name for variant in build.manifest.variants if variant.kernel in kernels]
        if kernels <= build.manifest.kernels.keys() and evidence.keys() >= set(names):
            for search in sorted(set.intersection(*(evidence[name].empty_searches for name in names))):
                yield f"{shown(path)}: the search {search} returned None for every draw, so it checked nothing"


def uncompared_kernels(results: Sequence[VariantResult], earlier_kernels: Collection[str]) -> Iterator[str]:
    """For --against. A reference vouches for a kernel, even if the earlier build cannot."""
    ran = defaultdict(list)
    for result in results:
        if result.kernel in earlier_kernels and result.status not in ("skipped", "not_run"):
            ran[result.kernel].append(result)
    for kernel, own in ran.items():
        if all(result.not_compared and result.status == "checked" for result in own):
            yield f"no output of {kernel} could be compared with the other build, and its cases have no reference"
