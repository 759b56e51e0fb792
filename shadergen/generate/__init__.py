"""Renders, compiles, caches and emits. Private."""
