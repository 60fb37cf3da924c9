"""Limits which files and folders tools can reach.

`roots` checks each path that a bundled server is given, `process` runs a program under bubblewrap
with the mounts from `layout`, and `folders` locates Vagus's own files. `git` is the one way to run
Git, `steering` knows the files that govern later runs, and `atomic` replaces a file in one step.
"""
