"""The `gis` server: vector and raster analysis, maps and tiles.

Start reading at `server.py`, then `layers.py`, which defines the two kinds of layer.
"""
