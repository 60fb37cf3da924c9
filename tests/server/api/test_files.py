"""Uploads and outputs, and that they belong to their caller."""

import json
import os

import pytest

from tests.support.scripted_model import call
from tests.support.site import bundled, last_said, site, upload_path
from vagus.agent.outputs import Outputs
from vagus.config.secrets import Secrets
from vagus.runs import uploads
from vagus.runs.uploads import Uploads
from vagus.sandbox.folders import caller_folder
from vagus.sandbox.roots import PathRefused, Roots, on_behalf_of

SALES = "\ufeff城市;金额\n北京;12\n上海;30\n".encode()


async def test_an_upload_goes_with_its_owners_message_and_nobody_elses(tmp_path):
    async with site(tmp_path, last_said) as user:
        ann, admin = await user.other("ann"), await user.other("bob", "admin")
        file = await ann.upload("../销售.csv", SALES)
        assert file["name"] == "_销售.csv" and file["is_attached"]
        assert (await ann.upload("../销售.csv", SALES))["id"] == file["id"]
        assert "上海;30" in (await ann.end(await ann.start(uploads=[file["id"]])))["answer"]
        assert await ann.download(f"uploads/{file['id']}") == SALES

        for other in (admin, user):
            assert (await other.get("uploads"))["uploads"] == []
            await other.get(f"uploads/{file['id']}", 404)
            await other.get(f"uploads/{file['id']}/preview", 404)
            await other.post(f"uploads/{file['id']}/index", 404)
            await other.send("DELETE", f"uploads/{file['id']}", status=404)
            await other.post("runs", 404, task="Read it.", uploads=[file["id"]])
        await ann.send("DELETE", f"uploads/{file['id']}")
        assert list(caller_folder("ann").iterdir()) == []
        assert "is gone" in await ann.post("runs", 404, task="Read it.", uploads=[file["id"]])


async def test_uploads_have_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_CALLER_UPLOADS", 1)
    async with site(tmp_path) as user:
        assert "is empty" in await user.upload("a.txt", b"", 400)
        assert (await user.upload(f"{'长' * 300}.txt", b"a"))["name"] == f"{'长' * 65}.txt"
        assert "Delete some" in await user.upload("b.txt", b"b", 400)


async def test_a_workbook_that_no_server_here_reads_says_so(tmp_path):
    async with site(tmp_path) as user:
        assert '"tables"' in (await user.upload("a.XLSX", b"PK"))["problem"]


def test_a_call_reaches_its_own_callers_folder_and_no_other_part_of_the_home(home):
    roots, own = Roots.at([home.parent]), caller_folder("ann") / "1" / "a.csv"
    with on_behalf_of("ann"):
        assert roots.check(own, "write") == own
        for path in (
            caller_folder("bob"),
            own.parents[1].with_suffix(".records"),
            own / "../../..",
        ):
            with pytest.raises(PathRefused):
                roots.check(path)
    with pytest.raises(PathRefused):
        roots.check(own)


def test_no_link_pipe_or_secret_becomes_an_output(tmp_path):
    (tmp_path / "plain").write_text("fine")
    (tmp_path / "key").write_text("it is hunter2hunter2")
    (tmp_path / "link").symlink_to("plain")
    (tmp_path / "here").symlink_to(".")
    os.mkfifo(tmp_path / "pipe")
    names = ["plain", "key", "link", "here/plain", "pipe", "gone"]
    changes = [{"path": str(tmp_path / name), "action": "create"} for name in names]
    plain, *rest = Outputs("run").keep(changes, Secrets(["hunter2hunter2"]))
    assert Outputs("run").find(plain["output"]).read_text() == "fine" and rest == changes[1:]
    assert Outputs("other").find(f"../../run/.outputs/{plain['output']}") is None


@pytest.mark.full
async def test_tools_read_an_upload_only_for_its_caller_even_on_a_shared_server(tmp_path):
    def total(request):
        return call(
            "tables__query", paths=[upload_path(request)], sql="SELECT sum(金额) FROM sales"
        )

    servers = {"tables": bundled("tables", tmp_path / "root", shared=True)}
    async with site(tmp_path, [total, last_said], mcpServers=servers) as user:
        ann, bob = await user.other("ann"), await user.other("bob", "admin")
        file = await ann.upload("sales.csv", SALES)
        assert (await ann.end(await ann.start(uploads=[file["id"]])))["answer"].endswith("42")
        [table] = (await ann.get(f"uploads/{file['id']}/preview"))["tables"]
        assert table["rows"] == [["城市", "金额"], ["北京", "12"], ["上海", "30"]]

        path = upload_path(user.served.model.requests[0])
        assert (await bob.post("tools/tables__describe", path=path))["isError"]
        client = await user.served.client(key=bob.token)
        params = {"name": "tables__describe", "arguments": {"path": path}}
        forged = await client.send("tools/call", **params, _meta={"vagus/caller": "ann"})
        assert "outside the allowed folders" in json.dumps(forged)


@pytest.mark.full
async def test_an_output_is_what_its_call_wrote_and_only_its_caller_gets_it(tmp_path):
    script = [call("files__write_file", path="a.txt", content="mine"), "Done."]
    servers, policy = {"files": bundled("files", tmp_path / "root")}, {"default": "allow"}
    async with site(tmp_path, script, mcpServers=servers, policy=policy) as user:
        ann, bob = await user.other("ann"), await user.other("bob")
        run = await ann.start(attended=True)
        [[change]] = [e["changes"] for e in await ann.events(run) if e["type"] == "tool_result"]
        (tmp_path / "root/a.txt").write_text("somebody else's")
        path = f"runs/{run}/outputs/{change['output']}"
        assert await ann.download(path) == b"mine"
        await bob.get(path, 404)
        await bob.get(f"runs/{await bob.start()}/outputs/{change['output']}", 404)
        await user.get(path, 403)
        await user.get(f"{path}/preview?name=a.txt", 403)


@pytest.mark.full
async def test_an_indexed_upload_is_found_by_its_caller_alone_until_it_is_deleted(tmp_path):
    async def found(visitor):
        result = await visitor.post("tools/knowledge__search", query="walrus")
        return [hit["text"] for hit in result["structuredContent"]["results"]]

    entry = bundled("knowledge", tmp_path / "root", options={"embeddingModel": False}, shared=True)
    (tmp_path / "root/all.md").write_text("A walrus for all.")
    async with site(tmp_path, mcpServers={"knowledge": entry}) as user:
        ann = await user.other("ann")
        await user.post("tools/knowledge__index", paths=["."])
        file = await ann.upload("mine.md", b"My own walrus.")
        run = await ann.post(f"uploads/{file['id']}/index")
        assert (await ann.end(run["run_id"]))["answer"].startswith("1 added")
        assert sorted(await found(ann)) == ["A walrus for all.", "My own walrus."]
        assert await found(user) == ["A walrus for all."]
        Uploads("ann").erase()
        assert await found(ann) == ["A walrus for all."]
