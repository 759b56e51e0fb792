"""Results as HTML and JUnit XML. Other packages may use the names below."""

from typing import TYPE_CHECKING

from shadergen.base.lazy import on_first_use

if TYPE_CHECKING:
    from shadergen.reports._files import read_result, write_reports
else:
    __getattr__ = on_first_use(__name__)

__all__ = ["read_result", "write_reports"]
