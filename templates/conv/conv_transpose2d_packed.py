"""The cases and the benchmark shapes are those of conv_transpose2d."""

from conv_transpose2d import benchmarks, cases, product

__all__ = ["benchmarks", "cases", "product"]
