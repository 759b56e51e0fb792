"""Measures variants, compares builds and records the fastest. Other packages may use the names below."""

from shadergen.tuning._against import compare_times
from shadergen.tuning._analyze import analyze
from shadergen.tuning._bench import Bench
from shadergen.tuning._comparison import ANY_MEASURE, STATIC_MEASURES, TIME, Comparison
from shadergen.tuning._pairs import EarlierBuild
from shadergen.tuning._radv import radv_driver
from shadergen.tuning._results import Analysis, Benchmark
from shadergen.tuning._tune import Tuning, tune
from shadergen.tuning._worker import copy_rate, measure

__all__ = [
    "ANY_MEASURE",
    "STATIC_MEASURES",
    "TIME",
    "Analysis",
    "Bench",
    "Benchmark",
    "Comparison",
    "EarlierBuild",
    "Tuning",
    "analyze",
    "compare_times",
    "copy_rate",
    "measure",
    "radv_driver",
    "tune",
]
