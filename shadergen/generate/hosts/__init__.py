"""The C and Rust that a build emits.

The runtime's rules are worked out here into tables (`_tables`). What reads them is plain source in `c/` and `rust/`.
"""

from shadergen.generate.hosts._c import c_string, c_variables
from shadergen.generate.hosts._needs import api_version
from shadergen.generate.hosts._rust import rust_string, rust_variables
from shadergen.generate.hosts._tables import Tables

__all__ = ["Tables", "api_version", "c_string", "c_variables", "rust_string", "rust_variables"]
