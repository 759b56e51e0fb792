"""Results as HTML and JUnit XML. Other packages may use the names below."""

from shadergen.reports._files import read_result, reporting

__all__ = ["read_result", "reporting"]
