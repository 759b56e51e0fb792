"""Kernel files and their expansion into variants. Private."""
