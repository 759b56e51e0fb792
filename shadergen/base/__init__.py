"""What every layer may use: errors, files, limits, the template sandbox and worker processes.

Import its modules by name.
"""
