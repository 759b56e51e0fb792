"""The cases and the benchmark shapes are those of conv2d."""

from conv2d import benchmarks, cases, product

__all__ = ["benchmarks", "cases", "product"]
