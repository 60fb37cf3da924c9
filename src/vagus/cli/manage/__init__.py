"""The commands that change or check the config, one module for each.

They share `target`, which edits the config file, and `form`, which asks the user for values.
`presets` and `registry` supply entries to `add`.
"""
