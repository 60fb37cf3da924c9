"""QGIS as a host: its project is changed by tools that are plain PyQGIS functions.

They are async so that they run on the main thread, as Qt's objects require.
"""

import asyncio
import os
import sys
from pathlib import Path

from qgis.core import QgsApplication, QgsProject, QgsRasterLayer

import vagus

HERE = Path(__file__).resolve().parent


async def list_layers() -> list[str]:
    """List the layers of the QGIS project."""
    return [layer.name() for layer in QgsProject.instance().mapLayers().values()]


async def add_raster(path: str) -> str:
    """Add a raster file to the QGIS project."""
    file = (HERE / path).resolve()
    if file.parent != HERE or not (layer := QgsRasterLayer(str(file), file.stem)).isValid():
        raise ValueError(f"{path} is not a raster in the project's folder.")
    QgsProject.instance().addMapLayer(layer)
    return f"Added {layer.name()}, {layer.width()} by {layer.height()} cells."


def approve(question: vagus.ApprovalRequired) -> bool:
    return input(f"Allow {question.tool} {question.arguments}? [y/N] ").lower() == "y"


async def carry_out(task: str) -> None:
    tools = [vagus.Tool(list_layers, read_only=True), add_raster]
    async with vagus.Host.from_config(HERE / "vagus.json", tools=tools) as host:
        print(await host.run(task, approve=approve))


os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")  # it opens no window
application = QgsApplication([], False)
application.initQgis()
asyncio.run(carry_out(sys.argv[1]))
QgsProject.instance().write(str(HERE / "sunlight.qgs"))
application.exitQgis()
