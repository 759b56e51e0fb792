import sys

from shadergen.cli._main import program

sys.exit(program())
