"""What the panel reads from the open project, and adds to it."""

import json
from pathlib import Path

from qgis.core import QgsProject, QgsProviderRegistry, QgsRasterLayer, QgsVectorLayer

_LAYER_TYPES = {
    **dict.fromkeys((".tif", ".tiff", ".asc"), QgsRasterLayer),
    **dict.fromkeys((".gpkg", ".geojson", ".shp", ".fgb"), QgsVectorLayer),
}


def folder():
    """Return the folder that the agent works in, or None if the project was never saved."""
    home = QgsProject.instance().homePath()
    return Path(home).resolve() if home else None


def describe():
    """Describe the project's layers for the model. A source that is no file may hold a password."""
    layers = []
    for layer in QgsProject.instance().mapLayers().values():
        facts = {"name": layer.name(), "crs": layer.crs().authid()}
        if (file := _file_of(layer)) and file.is_relative_to(folder()):
            facts["path"] = file.relative_to(folder()).as_posix()
            if name := _source_of(layer).get("layerName"):
                facts["path"] += f"|layername={name}"
        else:
            facts["problem"] = "No tool can read it until the user exports it to the folder."
        if isinstance(layer, QgsVectorLayer):
            facts["fields"] = layer.fields().names()
            if layer.isModified() or layer.subsetString() or layer.selectedFeatureCount():
                facts["warning"] = "Tools see the whole file: no selection, filter or unsaved edit."
        layers.append(facts)
    note = "Each layer file that you save is added to this QGIS project."
    return json.dumps({"note": note, "layers": layers}, ensure_ascii=False)


def show(file):
    """Add a file as a layer, or reload it. Return the layer, or None if the file is not one."""
    if (layer_type := _LAYER_TYPES.get(file.suffix.lower())) is None:
        return None
    project = QgsProject.instance()
    for layer in project.mapLayers().values():
        if _file_of(layer) == file:
            layer.setDataSource(layer.source(), layer.name(), layer.providerType())
            layer.reload()
            layer.triggerRepaint()
            return layer
    layer = layer_type(str(file), file.stem)
    return project.addMapLayer(layer) if layer.isValid() else None


def _source_of(layer):
    return QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())


def _file_of(layer):
    path = _source_of(layer).get("path")
    return Path(path).resolve() if path and Path(path).is_absolute() else None
