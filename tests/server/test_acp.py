import json
import subprocess
from pathlib import Path

import pytest
from acp import schema

from tests.support.command import NOTES, VAGUS, write_config
from tests.support.programs import PROGRAMS, program
from tests.support.scripted_model import Refuse, ScriptedServer, call
from vagus import ConfigError
from vagus.config.loading import load_config
from vagus.server.acp.inputs import message_of, with_editor_servers
from vagus.server.acp.updates import diffs, literal

CLIENT = Path(__file__).parents[1] / "support" / "acp_client.mjs"
SDK = PROGRAMS / "acp/node_modules/@agentclientprotocol/sdk"


def of_kind(updates, kind):
    return [each for each in updates if each["sessionUpdate"] == kind]


@pytest.mark.full
def test_the_official_client_edits_approves_cancels_and_reloads(tmp_path):
    project = tmp_path / "项目"
    project.mkdir()
    (project / "a.txt").write_text("same\nold\n")
    script = [
        call("files__edit_file", path="a.txt", old_text="old", new_text="new"),
        call("files__write_file", path="b.txt", content="fresh\n"),
        call("notes__add", text="edited"),
        "Edited.",
        call("notes__wait"),
        Refuse(400, "no such model"),
        "Back.",
    ]
    entry = json.loads((SDK / "package.json").read_text())["main"]
    with ScriptedServer(script) as model:
        files = {"builtin": "files", "options": {"roots": [str(project)]}}
        config = write_config(tmp_path, model=model.config, mcpServers={"files": files})
        words = [program("node"), CLIENT, SDK / entry, VAGUS, config, project, json.dumps(NOTES)]
        done = subprocess.run(words, capture_output=True, encoding="utf-8", timeout=150)
    assert (done.returncode, done.stderr) == (0, "")
    seen = json.loads(done.stdout)

    assert (seen["stops"], seen["status"]) == (["end_turn", "cancelled", "end_turn"], 0)
    assert "absolute path" in seen["errors"][0] and "no such model" in seen["errors"][1]
    titles = [each["toolCall"]["title"] for each in seen["asked"]]
    assert titles == ["files__edit_file a.txt", "notes__add", "notes__wait"]
    edit = {"type": "diff", "oldText": "same\nold\n", "newText": "same\nnew\n"}
    assert seen["asked"][0]["toolCall"]["content"][0] == edit | {"path": str(project / "a.txt")}
    results = of_kind(seen["before"], "tool_call_update")
    ends = [each for each in results if each.get("status") in ("completed", "failed")]
    assert [each["status"] for each in ends] == ["completed"] * 3 + ["failed"]
    assert ends[1]["content"][1]["newText"] == "fresh\n"
    assert (project / "notes.txt").read_text() == "edited\n"
    assert "未保存" in model.requests[0]["messages"][-1]["content"]

    said = [each["content"]["text"] for each in of_kind(seen["updates"], "user_message_chunk")]
    assert said == [f"Edit. {project / 'un saved.txt'}", "Wait.", "Fail."]
    chunks = of_kind(seen["updates"], "agent_message_chunk")
    assert "".join(each["content"]["text"] for each in chunks) == "Edited.Back."


def test_an_editors_server_is_untrusted_and_replaces_none_of_the_users():
    header = schema.HttpHeader(name="Authorization", value="Bearer abcdef-123456-secret")
    servers = [
        schema.HttpMcpServer(name=name, url="http://127.0.0.1:9/mcp", headers=[header])
        for name in ("files", "crm")
    ]
    own = load_config({"mcpServers": {"files": {"builtin": "files"}}})
    config = with_editor_servers(servers, own)
    assert config.servers["files"] == own.servers["files"]
    assert '"files" is left out' in config.warnings[0]
    assert not config.servers["crm"].trusted
    assert "123456" not in config.secrets.mask("abcdef-123456-secret")


@pytest.mark.parametrize(
    ("block", "why"),
    [
        (schema.TextContentBlock(text=" "), "empty"),
        (schema.ImageContentBlock(data="a", mime_type="image/png"), "not base64"),
        (schema.AudioContentBlock(data="", mime_type="audio/wav"), "no sound"),
    ],
)
async def test_a_prompt_that_cannot_be_used_says_why(block, why):
    with pytest.raises(ConfigError, match=why):
        await message_of([block])


def test_a_partial_diff_says_so_and_a_result_cannot_close_its_code_block():
    diff = ["--- a", "+++ a", "@@ -1 +1 @@", "--- x", "+y", "[More changes are not shown.]"]
    hunk, remark = diffs([{"path": "/a", "action": "replace", "diff": diff}])
    assert (hunk.old_text, hunk.new_text) == ("-- x\n", "y\n")
    assert "not all" in remark.content.text
    assert literal("```\n![](x)").content.text.startswith("``````\n")
