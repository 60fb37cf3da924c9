"""The panel: a transcript, a card for each approval, and a line to ask in."""

import difflib
import shutil
import time
from functools import partial
from pathlib import Path

from qgis.core import QgsApplication, QgsSettings
from qgis.PyQt import QtGui, QtWidgets

from . import project
from .session import Session

_PROGRAM_SETTING = "vagus/program"
_CHINESE = {
    "Ask about the layers of this project": "就这个工程的图层提问",
    "Send": "发送",
    "Stop": "停止",
    "Allow": "允许",
    "Deny": "拒绝",
    "Locate vagus…": "选择 vagus 程序…",
    "Allow this step?": "允许这一步吗？",
    "Added the layer {}.": "已添加图层 {}。",
    "Failed: {}": "失败：{}",
    "Vagus has exited. {}": "Vagus 已退出。{}",
    "Save the project first. Vagus works in its folder.": "请先保存工程，Vagus 在其文件夹中工作。",
    "Vagus did not start ({}). Install it, or press Locate vagus.": (
        "Vagus 未能启动（{}）。请先安装，或点击“选择 vagus 程序”。"
    ),
}


def tr(text):
    return _CHINESE.get(text, text) if QgsApplication.locale().startswith("zh") else text


class Panel(QtWidgets.QDockWidget):
    """Everything that a model or a tool wrote is shown as plain text."""

    def __init__(self, parent=None):
        super().__init__("Vagus", parent)
        self.setObjectName("Vagus")
        self._session = None
        self._approvals = []  # the first is on show
        self._asked_at = 0.0
        self._is_mid_answer = False

        self.transcript = QtWidgets.QPlainTextEdit(readOnly=True)
        scroll_bar = self.transcript.verticalScrollBar()
        scroll_bar.rangeChanged.connect(lambda _, end: scroll_bar.setValue(end))
        self.card = QtWidgets.QGroupBox(tr("Allow this step?"), visible=False)
        self.details = QtWidgets.QPlainTextEdit(readOnly=True)
        QtWidgets.QVBoxLayout(self.card).addWidget(self.details)
        self.question = QtWidgets.QLineEdit(returnPressed=self._ask)
        self.question.setPlaceholderText(tr("Ask about the layers of this project"))
        self.send = QtWidgets.QPushButton(tr("Send"), clicked=self._ask)
        self.stop = QtWidgets.QPushButton(tr("Stop"), clicked=self._stop, visible=False)
        self.locate = QtWidgets.QPushButton(tr("Locate vagus…"), clicked=self._locate)
        self.locate.hide()

        self.setWidget(QtWidgets.QWidget())
        column, row = QtWidgets.QVBoxLayout(self.widget()), QtWidgets.QHBoxLayout()
        for widget in (self.transcript, self.card, self.locate):
            column.addWidget(widget)
        for widget in (self.question, self.send, self.stop):
            row.addWidget(widget)
        column.addLayout(row)

    def end_session(self):
        if self._session:
            self._session.close()
        self._session = None

    def _ask(self):
        text = self.question.text().strip()
        if not text or self.send.isHidden() or not self._start_session():
            return
        self.question.clear()
        self._write(text, bold=True)
        self._asked_at = time.time()
        self.send.hide()
        self.stop.show()
        layers = {"uri": "qgis:project", "text": project.describe()}
        self._session.prompt(
            [{"type": "text", "text": text}, {"type": "resource", "resource": layers}]
        )

    def _start_session(self):
        """Make sure of a session in the project's folder. If there can be none, say why."""
        if (folder := project.folder()) is None:
            self._write(tr("Save the project first. Vagus works in its folder."))
            return False
        if self._session and self._session.folder == folder:
            return True
        self.end_session()
        program = QgsSettings().value(_PROGRAM_SETTING) or shutil.which("vagus") or "vagus"
        try:
            self._session = Session(program, folder, self)
        except OSError as error:
            advice = tr("Vagus did not start ({}). Install it, or press Locate vagus.")
            self._write(advice.format(error))
            self.locate.show()
            return False
        self.locate.hide()
        self._session.updated.connect(self._show_update)
        self._session.asked.connect(self._queue_approval)
        self._session.turn_ended.connect(self._end_turn)
        self._session.exited.connect(self._on_exit)
        return True

    def _locate(self):
        if program := QtWidgets.QFileDialog.getOpenFileName(self, tr("Locate vagus…"))[0]:
            QgsSettings().setValue(_PROGRAM_SETTING, program)
            self._ask()

    def _stop(self):
        self._session.cancel()
        self._drop_approvals()

    def _end_turn(self, error):
        if error:
            self._write(tr("Failed: {}").format(error))
        self._drop_approvals()
        self.stop.hide()
        self.send.show()

    def _on_exit(self, last_words):
        self._end_turn(tr("Vagus has exited. {}").format(last_words))
        self.end_session()
        self.locate.show()

    def _show_update(self, update):
        kind, status = update["sessionUpdate"], update.get("status")
        if kind == "agent_message_chunk":
            self._write(update["content"]["text"], is_answer=True)
        elif kind == "agent_thought_chunk":
            self._write(update["content"]["text"].strip())
        elif kind == "tool_call":
            self._write(f"→ {update['title']}")
        elif status == "failed" and update.get("content"):
            self._write(tr("Failed: {}").format(_text_of(update["content"])))
        elif status == "completed" and project.folder() == self._session.folder:
            for file in (Path(each["path"]) for each in update.get("locations", ())):
                is_new = file.is_file() and file.stat().st_mtime >= self._asked_at
                if is_new and (layer := project.show(file)):
                    self._write(tr("Added the layer {}.").format(layer.name()))

    def _queue_approval(self, approval_id, request):
        self._approvals.append((approval_id, request))
        if len(self._approvals) == 1:
            self._show_approval()

    def _show_approval(self):
        for button in self.card.findChildren(QtWidgets.QPushButton):
            button.setParent(None)
            button.deleteLater()
        self.card.setVisible(bool(self._approvals))
        if not self._approvals:
            return
        request = self._approvals[0][1]
        call = request["toolCall"]
        self.details.setPlainText(f"{call['title']}\n{_text_of(call['content'])}")
        for option in request["options"]:
            button = QtWidgets.QPushButton(tr(option["name"]).replace("&", "&&"))
            button.clicked.connect(partial(self._answer, option["optionId"]))
            self.card.layout().addWidget(button)

    def _answer(self, option, *_):
        self._session.answer(self._approvals.pop(0)[0], option)
        self._show_approval()

    def _drop_approvals(self):
        while self._approvals:
            self._answer(None)

    def _write(self, text, bold=False, is_answer=False):
        """Add a paragraph. The parts of an answer join one another."""
        cursor, style = self.transcript.textCursor(), QtGui.QTextCharFormat()
        cursor.movePosition(QtGui.QTextCursor.MoveOperation.End)
        style.setFontWeight(QtGui.QFont.Weight.Bold if bold else QtGui.QFont.Weight.Normal)
        if cursor.position() and not (is_answer and self._is_mid_answer):
            text = f"\n\n{text}" if bold or is_answer else f"\n{text}"
        cursor.insertText(text, style)
        self._is_mid_answer = is_answer
        self.transcript.setTextCursor(cursor)


def _text_of(content):
    """Return a call's content as text: its diffs, and its code blocks without their fences."""
    lines = []
    for part in content:
        if part["type"] == "diff":
            old, new = ((part.get(side) or "").splitlines() for side in ("oldText", "newText"))
            lines += difflib.unified_diff(old, new, part["path"], part["path"], lineterm="")
        else:
            lines += part["content"]["text"].splitlines()[1:-1]
    return "\n".join(lines)
