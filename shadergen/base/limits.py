"""The limits that turn a runaway input into an error. docs/kernel-files.md states them."""

VARIANTS = 100_000
COMBINATIONS = 1_000_000
RENDER_BYTES = 16 << 20
RENDER_STEPS = 2_000_000
RENDER_SECONDS = 10
INCLUDE_DEPTH = 64
COMPILE_SECONDS = 120
