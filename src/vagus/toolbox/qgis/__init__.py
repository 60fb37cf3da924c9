"""The `qgis` server: finds, describes and runs the Processing algorithms of an installed QGIS.

`server.py` has the tools. A run works on copies in a folder of its own (`workspace.py`), after
`arguments.py` has checked what it is given against the algorithm (`algorithms.py`).
"""
