"""The `gis` server: vector and raster analysis, maps and tiles."""
