"""Reads SPIR-V: instructions, types and reflection. Private."""
