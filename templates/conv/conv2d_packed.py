"""The cases and the benchmark shapes are those of conv2d."""

from conv2d import benchmarks, cases

__all__ = ["benchmarks", "cases"]
