"""Times variants and records the fastest. Other packages may use the names below."""

from shadergen.tuning._analyze import Analysis, analyze
from shadergen.tuning._bench import Bench
from shadergen.tuning._radv import radv_driver
from shadergen.tuning._timings import Benchmark
from shadergen.tuning._tune import Tuning, tune
from shadergen.tuning._worker import copy_rate, measure

__all__ = ["Analysis", "Bench", "Benchmark", "Tuning", "analyze", "copy_rate", "measure", "radv_driver", "tune"]
