"""Results as HTML, JUnit XML, SARIF and LCOV. Other packages may use the names below."""

from shadergen.reports._files import ReportFiles, read_result, reporting

__all__ = ["ReportFiles", "read_result", "reporting"]
