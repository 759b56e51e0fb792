"""Serves the driver to another program.

`_program` starts a supervisor, which starts the program and forks a server for each of its processes that loads the
stub. The stub and its server share memory, which `_forwarding` lays out.
"""

from shadergen.driver.hosting._program import ProgramRecord, Progress, run_program

__all__ = ["ProgramRecord", "Progress", "run_program"]
