"""Runs inside QGIS, and uses the plugin as a person would. It leaves `seen.json` and pictures."""

import json
import os
import traceback
from pathlib import Path

from qgis import utils
from qgis.core import QgsProject, QgsSettings, QgsVectorLayer
from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QPushButton


def use_the_panel(seen):
    assert utils.loadPlugin("vagus_panel") and utils.startPlugin("vagus_panel")
    panel, project, window = (
        utils.plugins["vagus_panel"].panel,
        QgsProject.instance(),
        utils.iface.mainWindow(),
    )
    window.resize(1300, 800)

    def ask():
        panel.question.setText("Mark the centre of each district.")
        QTest.keyClick(panel.question, Qt.Key_Return)

    def wait_for(*widgets):
        while not any(each.isVisible() for each in widgets):
            QTest.qWait(50)

    ask()  # with no project
    project.addMapLayer(QgsVectorLayer(str(Path.cwd() / "districts.geojson"), "districts"))
    project.write(str(Path.cwd() / "city.qgs"))
    ask()  # with no vagus on the PATH
    QgsSettings().setValue("vagus/program", os.environ["VAGUS_PROGRAM"])
    for answer in ("Deny", "Allow"):
        ask()
        wait_for(panel.card, panel.send)
        assert panel.card.isVisible(), panel.transcript.toPlainText()
        seen["approval"] = panel.details.toPlainText()
        QTest.qWait(50)
        window.grab().save("asking.png")
        next(each for each in panel.card.findChildren(QPushButton) if each.text() == answer).click()
        wait_for(panel.send)
    utils.iface.mapCanvas().refresh()
    QTest.qWait(500)
    window.grab().save("done.png")
    seen["transcript"] = panel.transcript.toPlainText()
    seen["layers"] = {each.name(): each.featureCount() for each in project.mapLayers().values()}
    assert utils.unloadPlugin("vagus_panel")


def main():
    seen = {}
    try:
        use_the_panel(seen)
    except Exception:
        seen["error"] = traceback.format_exc()
    Path("seen.json").write_text(json.dumps(seen))
    os._exit(0)  # QGIS would ask whether to save


QTimer.singleShot(0, main)
