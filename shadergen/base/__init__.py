"""What every layer may use: errors, files, limits and worker processes. Import its modules by name."""
