"""The `shell` server: commands and Python scripts, in a sandbox."""
