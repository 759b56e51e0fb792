import sys

from shadergen.cli._main import main

sys.exit(main())
