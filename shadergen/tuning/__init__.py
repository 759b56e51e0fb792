"""Times variants and records the fastest. Private."""
