"""A QGIS plugin that docks a panel for Vagus. It needs only what comes with QGIS."""

from qgis.PyQt.QtCore import Qt

from .panel import Panel


class Plugin:
    """What QGIS calls to load and unload the panel."""

    def __init__(self, iface):
        self._iface = iface

    def initGui(self):
        self.panel = Panel(self._iface.mainWindow())
        self._iface.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, self.panel)
        self._iface.addPluginToMenu("Vagus", self.panel.toggleViewAction())

    def unload(self):
        self.panel.end_session()
        self._iface.removePluginMenu("Vagus", self.panel.toggleViewAction())
        self._iface.removeDockWidget(self.panel)
        self.panel.deleteLater()


def classFactory(iface):
    return Plugin(iface)
