"""What a kernel's cases file imports. docs/verifying.md is its manual."""

from shadergen.verify._case import Case, Expect

__all__ = ["Case", "Expect"]
