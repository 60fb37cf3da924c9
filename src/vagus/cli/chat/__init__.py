"""`vagus chat`: an interactive conversation in the terminal.

Start with `command`, which reads lines with `editor` and passes them to `slash` or to the
`session`. `screen` draws each turn, above the line in `steering` that takes input meanwhile.
"""
