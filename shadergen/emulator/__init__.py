"""Executes SPIR-V in NumPy at any subgroup width. Private."""
