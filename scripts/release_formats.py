"""Samples of what Vagus stores or sends to its other processes, for `scripts.release_record`."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec

from tests.support.command import vagus as command
from tests.support.command import write_config
from tests.support.scripted_model import ScriptedServer, call
from vagus.agent.spec import RunSpec, StoredRunSpec
from vagus.config.servers import Builtin, ServerConfig
from vagus.events import Answer, ApprovalRequired, Attachment, ProposedCall
from vagus.guard.caller import Caller
from vagus.guard.rules import Decision
from vagus.hub.approvals import ApprovalSettled, PendingApproval
from vagus.hub.hub import ApprovalRequest
from vagus.hub.replicas import ReplicaMessage, ServerChange
from vagus.runs.schedules.job import ScheduledJob
from vagus.runs.turns import Prompt, TurnRequest, approval_key
from vagus.server.mcp.calls import _State
from vagus.server.mcp.tasks import _Task
from vagus.sources.login.state import LoginState, Rejection
from vagus.sources.primitive import origin_of, primitive_of


def formats() -> dict[str, object]:
    """One JSON value for each format that outlives a process."""
    caller = Caller(name="ana", groups=("staff",), route="agent", allow=("files__*",))
    server = ServerConfig(name="files", endpoint=Builtin(name="files", cwd="."))
    tool = primitive_of(server, "tool", "write_file", {"name": "write_file", "inputSchema": {}})
    arguments = {"path": "a.txt"}
    asked = ApprovalRequired("call_1", tool.id, arguments, "No rule allows it.", "files")
    decision = Decision("ask", "An admin must approve.", "policy.rules[0]", True, "admin")
    answer = Answer(True, "always", arguments, "Fine.", "ben")
    spec = RunSpec(caller=caller, pins=("a.txt",), call=ProposedCall("call", tool.id, arguments))
    samples = {
        "run spec": StoredRunSpec(spec=spec, folder="/a", config=None, digest="d", model="local"),
        "turn request": TurnRequest(
            message="Go.",
            attachments=(Attachment("image/png", "AAAA"),),
            prompt=Prompt("git__review", {"base": "main"}),
            answers={approval_key(asked): answer},
        ),
        "origin": origin_of(tool),
        "replica message": ReplicaMessage(
            "sender",
            joined=True,
            change=ServerChange(("ana", False), "files", "notifications/tools/list_changed", None),
            pending=PendingApproval(
                "id", caller, ApprovalRequest(tool, arguments, decision), 1.0, 2.0
            ),
            settled=ApprovalSettled("id", answer),
        ),
        # A reader skips the fields at the end that it does not know.
        "request state": msgspec.to_builtins(_State("ana", True, "theirs", "macro"))[:4],
        "scheduled job": ScheduledJob("greet", {"day": "{today}"}, ("files__*",), zone="UTC"),
        "task id": _Task("files", "7"),
        "login state": LoginState(1, True, "https://example.com", Rejection(401, "Bearer")),
    }
    return msgspec.json.decode(msgspec.json.encode(samples))


def paused_run(folder: Path) -> dict[str, object]:
    """The rows of a run that waits for approval. It needs an empty `VAGUS_HOME`."""
    with ScriptedServer([call("files__write_file", path="a.txt", content="A")]) as model:
        write_config(folder, model=model.config, mcpServers={"files": {"builtin": "files"}})
        command("run", "Write a.txt", "--config", "vagus.json", cwd=folder)
    with closing(sqlite3.connect(Path(os.environ["VAGUS_HOME"], "vagus.db"))) as database:
        [(status, spec)] = database.execute("SELECT status, brief FROM runs")
        rows = database.execute("SELECT replace(event, ?, 'FOLDER') FROM events", [str(folder)])
        events = [json.loads(row) for [row] in rows]
    varying = {"at": 0, "run_id": "RUN", "folder": "FOLDER", "config": "CONFIG", "digest": "DIGEST"}

    def steady(fields: dict[str, object]) -> dict[str, object]:
        return {name: varying.get(name, value) for name, value in fields.items()}

    return {"status": status, "spec": steady(json.loads(spec)), "events": list(map(steady, events))}
