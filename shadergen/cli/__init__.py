"""The command line: one module a command, parsing and printing only. Private."""
