"""Times variants and records the fastest. Other packages may use the names below."""

from typing import TYPE_CHECKING

from shadergen.base.lazy import on_first_use

if TYPE_CHECKING:
    from shadergen.tuning._analyze import Analysis, analyze
    from shadergen.tuning._bench import Bench
    from shadergen.tuning._radv import radv_driver
    from shadergen.tuning._timings import Benchmark
    from shadergen.tuning._tune import Tuning, tune
    from shadergen.tuning._worker import copy_rate, measure
else:
    __getattr__ = on_first_use(__name__)

__all__ = ["Analysis", "Bench", "Benchmark", "Tuning", "analyze", "copy_rate", "measure", "radv_driver", "tune"]
