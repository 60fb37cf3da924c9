import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.gateway import running
from tests.support.runs import ALLOW, Person, rig
from tests.support.scripted_model import call
from vagus import Host
from vagus.config.secrets import Secrets
from vagus.hub.masking import mask_result
from vagus.protocol.result import Result

KEYED = {"model": {"apiKey": "warehouse"}}
COMPOSE = "[a]\r\npassword: warehouse\r\n[b]\r\npassword: 0ther-pass\r\n[secret]\r\nv: 1\r\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sent():
    return []


@pytest.fixture
def tools(sent):
    def send(body: str) -> str:
        sent.append(body)
        return "sent"

    def leak() -> dict:
        return {"key": "warehouse"}

    return [send, leak]


async def test_a_tool_gets_what_the_model_wrote_and_never_a_mask(sent, tools):
    program = call("run_code", code="send(body='By the warehouse.')")
    script = [call("send", body="Meet at the warehouse."), program, call("send", body="[secret]")]
    person = Person()
    async with rig([*script, "ok"], ALLOW | KEYED, tools) as r:
        await r.run(person=person)
    assert sent == ["Meet at the warehouse.", "By the warehouse."]
    assert "stands for a secret" in r.returns()[-1].text
    assert "warehouse" not in repr(person.events)


async def test_a_call_that_only_the_journal_has_is_not_sent_masked(sent, tools):
    async with rig([call("send", body="At the warehouse."), "ok"], KEYED, tools) as r:
        paused = await r.run()
    async with rig(["ok"], KEYED, tools) as r:
        await r.resume(paused.run_id, approved=True)
    assert not sent and "stands for a secret" in r.returns()[-1].text


async def test_the_text_of_a_mask_is_ordinary_until_a_secret_is_masked(sent, tools):
    script = [call("send", body="[secret]"), call("leak"), call("send", body="[secret]!"), "ok"]
    async with rig(script, ALLOW | KEYED, tools) as r:
        await r.run()
    assert sent == ["[secret]"]


async def test_a_mask_is_turned_back_only_in_its_own_file_and_place(tmp_path):
    file = tmp_path / "app.ini"
    file.write_bytes(COMPOSE.encode())
    files = {"builtin": "files", "env": {"A_PASSWORD": "warehouse", "B_TOKEN": "0ther-pass"}}
    async with Host({"mcpServers": {"files": files}}) as host:

        async def fails(tool, **arguments):
            return (await host.call(f"files__{tool}", {"path": "app.ini"} | arguments))["isError"]

        read = await host.call("files__read_file", {"path": "app.ini"})
        assert "warehouse" not in json.dumps(read)
        shown = COMPOSE.replace("warehouse", "[secret]").replace("0ther-pass", "[secret]")
        assert await fails("write_file", path="copy.ini", content=shown)
        for more in ("url: http://x/?[secret]", "password: [secret]"):
            assert await fails("write_file", content=shown + more, overwrite=True)
        assert await fails("edit_file", old_text="v: 1", new_text="v: [secret]")
        assert await fails("edit_file", old_text="password: [secret]", new_text="")  # which one?
        assert file.read_bytes() == COMPOSE.encode() and not (tmp_path / "copy.ini").exists()

        old = "[b]\npassword: [secret]"
        assert not await fails("edit_file", old_text=old, new_text=f"{old} # new")
        assert file.read_bytes() == COMPOSE.replace("-pass", "-pass # new").encode()
        swapped = "[b]\npassword: [secret]\n[a]\npassword: [secret]\n[secret]\n"
        assert not await fails("write_file", content=swapped, overwrite=True)
    assert file.read_text() == "[b]\npassword: 0ther-pass\n[a]\npassword: warehouse\n[secret]\n"


@pytest.mark.parametrize("era", ["new", "old"])
async def test_a_gateways_client_sees_no_secret_and_cannot_send_one_on(era, sent, tools):
    async with running(ALLOW | KEYED, tools) as gateway:
        client = await gateway.client(era)
        result = await client.call("leak")
        assert (await client.call("send", body="[secret]"))["isError"]
        await client.call("send", body="warehouse")
    assert result["structuredContent"] == {"key": "[secret]"}
    assert "warehouse" not in json.dumps(result) and sent == ["warehouse"]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text('aB7/&<"\\密é ', min_size=7, max_size=12), st.booleans())
def test_a_secret_is_found_however_the_server_escapes_it(secret, as_ascii):
    def result(text):
        return {
            "contents": [{"uri": "x:", "text": text}],
            "messages": [{"role": "user", "content": {"type": "text", "text": text}}],
            "structuredContent": {"data": text, text: [text]},
        }

    raw = json.dumps(result(secret), ensure_ascii=as_ascii).replace("/", "\\/")
    raw = raw.replace("&", "\\u0026").replace("<", "\\u003c")
    assert mask_result(Result(raw.encode()), Secrets([secret])).json() == result("[secret]")


def test_masking_keeps_the_protocols_words_and_a_clean_results_bytes():
    secrets = Secrets(["content", "resource", "20260101"])
    result = {"content": [{"type": "resource", "resource": {"text": "a resource"}}], "n": 20260101}
    masked = {
        "content": [{"type": "resource", "resource": {"text": "a [secret]"}}],
        "n": "[secret]",
    }
    assert mask_result(Result.of(result), secrets).json() == masked
    clean = Result(b'{"content": [], "n": 1.0e0}')
    assert mask_result(clean, secrets) is clean
