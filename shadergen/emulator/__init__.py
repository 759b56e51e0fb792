"""Executes SPIR-V in NumPy at any subgroup width. Private.

Invocations are the lanes of arrays, many workgroups at a time. To add an instruction, register a
handler in the module of `instructions/` where it belongs.
"""
