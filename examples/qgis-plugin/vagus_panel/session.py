"""One conversation with `vagus acp`, over the Agent Client Protocol.

Vagus is a process of its own, so its packages never meet those of QGIS, and the window never waits.
"""

import itertools
import json

from qgis.PyQt.QtCore import QObject, QProcess, QProcessEnvironment, pyqtSignal

_EXIT_MILLISECONDS = 5000
_KEPT_ERROR_BYTES = 2000


class Session(QObject):
    """Starts Vagus in a folder, sends it prompts, and signals what it says."""

    updated = pyqtSignal(dict)  # a session update: text, or the state of a tool call
    asked = pyqtSignal(object, dict)  # an approval's id, and its call and options
    turn_ended = pyqtSignal(str)  # with an error message, or an empty one
    exited = pyqtSignal(str)  # by itself, with its last words

    def __init__(self, program, folder, parent):
        super().__init__(parent)
        self.folder = folder
        self._session_id = None
        self._request_ids = itertools.count()
        self._callbacks = {}
        self._errors = b""
        self._is_cancelled = False
        environment = QProcessEnvironment.systemEnvironment()
        for name in ("PYTHONHOME", "PYTHONPATH"):  # they lead to the Python of QGIS
            environment.remove(name)
        self._process = QProcess(self)
        self._process.setProcessEnvironment(environment)
        self._process.setWorkingDirectory(str(folder))
        self._process.readyReadStandardOutput.connect(self._read)
        self._process.readyReadStandardError.connect(self._keep_errors)
        self._process.finished.connect(self._on_exit)
        self._process.start(program, ["acp"])
        if not self._process.waitForStarted():
            raise OSError(f"{program}: {self._process.errorString()}")

    def prompt(self, blocks):
        """Take a turn. The first one opens the session."""
        self._is_cancelled = False

        def open_session(_):
            self._request("session/new", {"cwd": str(self.folder), "mcpServers": []}, send)

        def send(opened):
            self._session_id = opened["sessionId"]
            if self._is_cancelled:
                self.turn_ended.emit("")
            else:
                turn = {"sessionId": self._session_id, "prompt": blocks}
                self._request("session/prompt", turn, self._end_turn)

        if self._session_id:
            send({"sessionId": self._session_id})
        else:
            self._request("initialize", {"protocolVersion": 1}, open_session)

    def answer(self, approval_id, option):
        """Answer an approval with an option's id, or with None if the turn was cancelled."""
        outcome = (
            {"outcome": "selected", "optionId": option} if option else {"outcome": "cancelled"}
        )
        self._send({"id": approval_id, "result": {"outcome": outcome}})

    def cancel(self):
        self._is_cancelled = True
        if self._session_id:
            self._send({"method": "session/cancel", "params": {"sessionId": self._session_id}})

    def close(self):
        self.blockSignals(True)
        self._process.closeWriteChannel()
        if not self._process.waitForFinished(_EXIT_MILLISECONDS):
            self._process.kill()
        self.deleteLater()

    def _request(self, method, params, on_result):
        request_id = next(self._request_ids)
        self._callbacks[request_id] = on_result
        self._send({"id": request_id, "method": method, "params": params})

    def _send(self, message):
        self._process.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def _read(self):
        while self._process.canReadLine():
            message = json.loads(bytes(self._process.readLine()))
            if message.get("method") == "session/update":
                self.updated.emit(message["params"]["update"])
            elif message.get("method") == "session/request_permission":
                self.asked.emit(message["id"], message["params"])
            elif "error" in message:
                self._callbacks.pop(message["id"], None)
                self.turn_ended.emit(message["error"]["message"])
            elif "result" in message:
                self._callbacks.pop(message["id"])(message["result"])

    def _keep_errors(self):
        self._errors += bytes(self._process.readAllStandardError())
        self._errors = self._errors[-_KEPT_ERROR_BYTES:]

    def _on_exit(self):
        self.exited.emit(self._errors.decode(errors="replace").strip())

    def _end_turn(self, result):
        is_cut = result["stopReason"] == "max_turn_requests"
        self.turn_ended.emit("It stopped at the step limit." if is_cut else "")
