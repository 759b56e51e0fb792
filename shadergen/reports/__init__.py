"""Results as HTML, JUnit XML and SARIF. Other packages may use the names below."""

from shadergen.reports._files import ReportFiles, read_result, reporting

__all__ = ["ReportFiles", "read_result", "reporting"]
