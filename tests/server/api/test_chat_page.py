"""The chat, in Chromium: what it shows is what happened."""

import asyncio
import io
import json
import random
import subprocess
import threading
from pathlib import Path

import aiohttp
import pytest

from tests.server.api.test_console import PHONE, press, say
from tests.support.command import NOTES, VAGUS
from tests.support.gateway import Running
from tests.support.scripted_model import Chunks, ScriptedServer, call, delta
from tests.support.site import Visitor, bundled, last_said, rules, site, upload_path
from vagus.hub.hooks import CallDenied, CallHook
from vagus.runs.elicitations import Form

pytestmark = [pytest.mark.full, pytest.mark.asyncio(loop_scope="module")]


def photo_of(pixels):
    """Noise, which no format makes small."""
    from PIL import Image

    noise, file = random.Random(1).randbytes(3 * pixels**2), io.BytesIO()
    Image.frombytes("RGB", (pixels, pixels), noise).save(file, "PNG", compress_level=0)
    return file.getvalue()


async def attach(page, name, content):
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    await page.locator(".composer [type=file]").set_input_files(file)
    await page.get_by_role("button", name=f"Remove {name}").wait_for()


async def answered(page, text):
    await page.locator(".reply", has_text=text).last.wait_for()
    await page.get_by_role("link", name="Timeline").wait_for()


async def choose(page, name):
    await press(page, "More")
    await page.locator(".menu").get_by_role("button", name=name).click()


async def confirm(page, name):
    await page.get_by_role("dialog").get_by_role("button", name=name, exact=True).click()


async def downloaded(page, name):
    async with page.expect_download() as download:
        await press(page, f"Download {name}")
    return Path(await (await download.value).path()).read_bytes()


async def test_an_approval_shows_the_real_file_and_a_rewind_restores_it(
    tmp_path, console, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    servers = {"files": bundled("files", root := tmp_path / "elsewhere")}
    (tmp_path / "a.txt").write_text("decoy\n")
    (root / "a.txt").write_text("precious\n")
    new = {"content": "new\n", "overwrite": True}
    write = [call("files__write_file", path=name, **new) for name in ("a.txt", "b.txt")]
    script = ["Hello.", call("files__read_file", path="a.txt"), *write, "Written.", "Again."]
    async with site(tmp_path, script, mcpServers=servers) as user, console(user) as page:
        await say(page, "Hi.")
        await answered(page, "Hello.")
        await say(page, "Overwrite it.")
        shown = await page.locator(".question .change").inner_text()
        assert all(each in shown for each in ("Replaces", str(root / "a.txt"), "-precious"))
        await press(page, "Allow similar…")
        assert await page.get_by_label("Changes to files in").input_value() == str(root)
        await confirm(page, "Allow")
        await answered(page, "Written.")  # the second file was not asked about
        assert await page.locator(".made .diff .bad").text_content() == "-precious"
        await choose(page, "Changed files")
        assert await page.locator("dialog .change").count() == 2
        await confirm(page, "Close")

        await page.locator(".message").last.hover()
        await press(page, "Rewind to here")
        assert f"Restores{root / 'a.txt'}" in await page.locator("dialog .taken").text_content()
        assert (root / "b.txt").exists()
        await confirm(page, "Rewind")
        await page.locator(".undone li").nth(1).wait_for()
        assert [path.read_text() for path in root.iterdir()] == ["precious\n"]
        assert await page.locator(".said:visible").all_text_contents() == ["Hi."]
        assert await page.get_by_label("Message").input_value() == "Overwrite it."
        await say(page, "Never mind.")
        await answered(page, "Again.")
        assert "Overwrite" not in json.dumps(user.served.model.requests[-1]["messages"])


async def test_an_edited_call_is_shown_as_it_ran_and_its_reason_in_chinese(tmp_path, console):
    script = [call("notes__add", text="milk"), "好了。"]
    async with site(tmp_path, script) as user, console(user, locale="zh-CN") as page:
        await page.get_by_label("消息").fill("记下")
        await page.get_by_label("消息").press("Enter")
        question = await page.locator(".question").inner_text()
        assert "没有规则放行" in question and "--allow" not in question
        await press(page, "编辑")
        await page.locator("dialog textarea").fill('{"text": "tea"}')
        await confirm(page, "批准")
        await page.get_by_text("好了。").wait_for()
        await page.reload()
        summary = await page.locator("summary", has_text="已修改").text_content()
        assert "tea" in summary and "milk" not in summary
        assert "milk" not in json.dumps(user.served.model.requests[-1]["messages"])


async def test_a_turn_is_steered_and_a_stopped_answer_stays_heard(tmp_path, console):
    stopped = threading.Event()

    def half():
        yield delta(content="Step **one** is")
        stopped.wait(60)

    script = [call("notes__wait"), Chunks(half()), "Shorter."]
    async with site(tmp_path, script, policy=rules(wait="allow")) as user, console(user) as page:
        await say(page, "Go.")
        await page.get_by_text("begun").wait_for()
        await say(page, "In steps.")
        await page.locator(".queued", has_text="In steps.").wait_for()
        await user.post("tools/notes__go")
        await page.locator(".reply strong").wait_for()
        assert last_said(user.served.model.requests[-1]) == "In steps."
        await page.get_by_label("Message").press("Escape")
        await page.get_by_text("This run was interrupted.").wait_for()
        stopped.set()
        await say(page, "Less.")
        await answered(page, "Shorter.")
        assert "Step **one** is" in user.served.model.requests[-1]["messages"][-2]["content"]
        assert await page.locator(".reply").all_text_contents() == ["Step one is", "Shorter."]
        assert await page.locator(".said").all_text_contents() == ["Go.", "In steps.", "Less."]


async def test_a_draft_outlasts_a_reload_and_a_send_and_an_unseen_file_is_named(tmp_path, console):
    async with site(tmp_path, ["Hm."]) as user, console(user) as page:
        photo = {"name": "photo.png", "mimeType": "image/png", "buffer": photo_of(1300)}
        await page.locator(".composer [type=file]").set_input_files(photo)
        await page.get_by_role("button", name="Remove photo.small.jpg").wait_for()
        await attach(page, "voice.wav", b"RIFF....WAVE")
        await attach(page, "odd.bin", bytes(range(256)))
        await page.reload()
        await page.locator(".refused", has_text="odd.bin").get_by_text("not shown").wait_for()
        typed = asyncio.Event()

        async def hold(route):
            await typed.wait()
            await route.continue_()

        await page.route("**/v1/runs", hold)
        await say(page, "Look.")
        await page.get_by_label("Message").press_sequentially(" And then")
        typed.set()
        await answered(page, "Hm.")
        assert await page.get_by_label("Message").input_value() == "And then"
        assert await page.locator(".chip").count() == 0
        [notice] = await page.locator(".notice").all_text_contents()
        assert "cannot take voice.wav" in notice
        assert "data:image/jpeg" in json.dumps(user.served.model.requests[0])


async def test_a_prompt_takes_the_upload_and_is_tried_again(tmp_path, console):
    class Outage(CallHook):
        async def before_call(self, call):
            raise CallDenied("not now")

    async with site(tmp_path, last_said) as user, console(user) as page:
        user.served.host.hub.hooks.append(Outage())
        await attach(page, "list.txt", b"eggs and ham")
        await press(page, "Use a prompt")
        await page.get_by_text("notes__review").click()
        await page.get_by_label("topic").fill("food")
        await confirm(page, "Send")
        await page.get_by_role("alert").wait_for()
        await page.reload()
        await page.locator(".said", has_text="list.txt").wait_for()
        user.served.host.hub.hooks.clear()
        await press(page, "Try again")
        await answered(page, "eggs and ham")
        assert "food" in await page.locator(".said").text_content()


async def test_a_refused_pin_is_named_beside_its_chip(tmp_path, console):
    async with site(tmp_path, ["One.", "Two."]) as user, console(user, failures=True) as page:
        await say(page, "Go.")
        await answered(page, "One.")
        await press(page, "Pin a resource")
        await page.get_by_label("URI").fill("missing.txt")
        await confirm(page, "Pin")
        await say(page, "More.")
        await page.locator(".refused", has_text="There is no file").wait_for()
        await press(page, "Remove missing.txt")
        await page.reload()
        await answered(page, "One.")
        await page.get_by_label("Message").press("Enter")
        await answered(page, "Two.")


async def test_chats_are_found_renamed_and_deleted_on_a_phone(tmp_path, console):
    async with site(tmp_path, last_said) as user:
        runs = [await user.start(f"Topic {number}") for number in range(14)]
        await asyncio.gather(*map(user.end, runs))
        await user.say(runs[0], "Walruses")
        async with console(user, failures=True, **PHONE) as page:
            await page.get_by_role("link", name="Your chats").click()
            assert "Topic 0" in await page.locator(".listed").first.text_content()
            assert await page.locator(".listed").count() == 14
            await page.get_by_role("searchbox").fill("walrus")
            await page.locator(".listed").nth(1).wait_for(state="detached")
            await press(page, "Rename Topic 0")
            await page.get_by_label("Title").fill("Arctic")
            await confirm(page, "Save")
            await page.locator(".listed a", has_text="Arctic").click()
            await choose(page, "Delete")
            await confirm(page, "Delete")
            await page.get_by_text("What should Vagus do?").wait_for()
            await user.get(f"runs/{runs[0]}", 404)


async def test_a_workbook_is_asked_about_and_the_report_is_seen_and_saved(tmp_path, console):
    from openpyxl import Workbook

    book = Workbook()
    for row in (["city", "sales"], ["Oslo", 12], ["Lima", 30]):
        book.active.append(row)
    book.save(tmp_path / "sales.xlsx")
    sql = 'SELECT sum(sales) AS total, -1 AS "=1" FROM sales'
    script = [
        lambda it: call("tables__query", paths=[upload_path(it)], sql=sql),
        lambda it: call(
            "reports__create", path="r.pdf", markdown=f"# {last_said(it).splitlines()[1][:2]}"
        ),
        "Made.",
    ]
    servers = {name: bundled(name, tmp_path / "root") for name in ("tables", "reports")}
    async with site(tmp_path, script, mcpServers=servers) as user, console(user) as page:
        await attach(page, "sales.xlsx", (tmp_path / "sales.xlsx").read_bytes())
        await say(page, "Report the total.")
        await page.locator(".question", has_text="# 42").wait_for()
        await press(page, "Approve")
        await answered(page, "Made.")
        assert await downloaded(page, "r.pdf") == (tmp_path / "root/r.pdf").read_bytes()
        await press(page, "r.pdf")
        assert await page.locator("dialog img").evaluate("e => e.decode().then(() => e.width)") > 99
        await confirm(page, "Close")
        await page.locator("summary", has_text="tables__query").click()
        assert await downloaded(page, "as CSV") == '\ufeff"total","\'=1"\r\n"42","-1"\r\n'.encode()
        await press(page, "sales.xlsx")
        await page.locator("dialog td", has_text="Lima").wait_for()


async def test_a_word_file_is_read_and_indexed_and_a_citation_opens_its_passage(tmp_path, console):
    from docx import Document

    document = Document()
    document.add_heading("Leave")
    document.add_paragraph("Staff have 27 days of leave.")
    document.save(tmp_path / "rules.docx")
    cited = "It is 27 [1], not [2]. 【1】［1］[^1] [1-2], of [0-255]."
    script = [last_said, call("knowledge__search", query="leave"), cited]
    entry = bundled("knowledge", tmp_path / "root", options={"embeddingModel": False})
    async with (
        site(tmp_path, script, mcpServers={"knowledge": entry}) as user,
        console(user) as page,
    ):
        await attach(page, "rules.docx", (tmp_path / "rules.docx").read_bytes())
        await say(page, "Read it.")
        await answered(page, "27 days of leave")
        await choose(page, "Your files")
        await press(page, "Add rules.docx to the knowledge index")
        await page.get_by_text("1 added").first.wait_for()
        await confirm(page, "Close")
        await page.get_by_role("link", name="New chat").click()
        await page.get_by_text("What should Vagus do?").wait_for()
        await say(page, "How much leave?")
        await page.get_by_role("button", name="Source 1").first.click()
        shown = await page.get_by_role("dialog").inner_text()
        assert "rules.docx · Leave" in shown and "Staff have 27 days of leave." in shown
        assert await page.locator(".citation").count() == 5
        assert "of [0-255]." in await page.locator(".reply").inner_text()


async def test_todos_sub_agents_live_output_memory_and_the_model(tmp_path, console):
    todos = [{"task": "Look", "status": "done"}, {"task": "Build", "status": "running"}]
    command = "echo compiling; until [ -e go ]; do sleep 0.1; done"
    script = [
        call("update_todos", todos=todos),
        call("delegate", task="Build it."),
        call("shell__run_command", command=command),
        "It **builds**.",
        lambda request: f"{request['model']} {'Likes tea' in json.dumps(request)}",
    ]
    config = {
        "mcpServers": {"shell": bundled("shell", tmp_path / "root")},
        "policy": {"rules": [{"tool": "shell__*", "action": "allow"}]},
        "profiles": {"builder": {"servers": ["shell"]}},
    }
    async with site(tmp_path, script, **config) as user, console(user) as page:
        await press(page, "Memory")
        await page.get_by_label("About you").fill("- Likes tea")
        await confirm(page, "Save")
        await page.get_by_title("Choose the model").click()
        await page.get_by_label("Another model").fill("openai-chat:other")
        await confirm(page, "Use")
        await page.get_by_label("Profile").select_option("builder")
        await say(page, "Build.")
        await page.locator(".work .live", has_text="compiling").wait_for()
        assert await page.locator(".todos [data-status=running]").text_content() == "Build"
        (tmp_path / "root/go").touch()
        await answered(page, "other True")
        assert await page.locator(".work strong").text_content() == "builds"
        assert await page.get_by_title("Profile").text_content() == "builder"


async def test_streamed_markdown_looks_as_it_will_when_it_is_whole(tmp_path, console):
    text = (
        "# T\n\npara\nmore\n\n1. a\n\n2. b\n   - c\n\n```\nx\n\ny\n```\n\na | b\n-|-:\n1 | 2\n\nend"
    )
    stream = """async text => {
        const { Prose } = await import("./console/markdown.js");
        const [growing, whole] = [new Prose(), new Prose()];
        for (const piece of text.match(/.{1,3}/gs)) await growing.append(piece);
        await whole.finish(text);
        return [growing.node.innerHTML, whole.node.innerHTML];
    }"""
    async with site(tmp_path) as user, console(user) as page:
        grown, whole = await page.evaluate(stream, text)
        assert grown == whole and "<h2>T</h2>" in whole and "<li>c</li>" in whole


async def test_serve_gives_the_folders_files_to_its_owner_alone(tmp_path, home, console):
    (tmp_path / "launch.txt").write_text("14 March")
    script = [call("files__read_file", path="launch.txt"), last_said] * 2
    with ScriptedServer(script) as model:
        (home / "vagus.json").write_text(json.dumps({"model": model.config}))
        key = subprocess.check_output([VAGUS, "keys", "add", "ann", "--group", "admin"], text=True)
        command = [VAGUS, "serve", "--port", "0"]
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
            try:
                process.stdout.readline()
                url, _, token = process.stdout.readline().split()[-1].partition("/#token=")
                async with aiohttp.ClientSession() as http:
                    served = Running(url, http)
                    async with console(Visitor(served, token)) as page:
                        await say(page, "When?")
                        await answered(page, "14 March")
                    ann = Visitor(served, key.strip())
                    assert "no tool named" in (await ann.end(await ann.start()))["answer"]
                    assert "files__read_file" not in await (await served.client()).names()
            finally:
                process.terminate()


async def test_a_servers_form_keeps_its_choices_and_checks_its_limits(tmp_path, console):
    days = {"type": "array", "items": {"type": "string", "enum": ["Mon", "Tue", "Wed"]}}
    properties = {"days": days, "code": {"type": "string", "minLength": 3}}
    request = {"message": "When?", "requestedSchema": {"type": "object", "properties": properties}}
    async with site(tmp_path, ["Hello."]) as user, console(user) as page:
        await say(page, "Hi.")
        await answered(page, "Hello.")
        form = Form("form", page.url.rpartition("/")[2], "user", "notes", request)
        response = asyncio.create_task(user.served.host.runs.elicitations.wait_for(form))
        question = page.locator(".question")
        await question.get_by_role("listbox").select_option(label=["Mon", "Wed"])
        await question.get_by_role("textbox").fill("ab")
        await page.reload()
        await question.get_by_role("button", name="Send").click()
        await question.locator(".field", has_text="at least 3 characters").first.wait_for()
        assert not response.done()
        await question.get_by_role("textbox").fill("abc")
        await question.get_by_role("button", name="Send").click()
        assert (await response)["content"] == {"days": ["Mon", "Wed"], "code": "abc"}


async def test_a_chinese_chat_on_a_phone_from_an_unreadable_upload_to_an_undo(tmp_path, console):
    reply = (
        "[报告](sandbox:./50%25%20a+b.txt) [别的](b.txt)\n\n" + "|城市名称" * 9 + "\n" + "|-" * 9
    )
    write = call("files__write_file", path="50% a+b.txt", content="precious")
    servers = {
        "files": bundled("files", tmp_path / "root"),
        "notes": NOTES | {"cwd": str(tmp_path)},
    }
    script = [write, call("notes__add", text="milk"), reply]
    async with (
        site(tmp_path, script, mcpServers=servers, policy={"default": "allow"}) as user,
        console(user, locale="zh-CN", **PHONE) as page,
    ):
        released = asyncio.Event()

        async def hold(route):
            await released.wait()
            await route.continue_()

        await page.route("**/v1/uploads?*", hold)
        file = {"name": "a.gpkg", "mimeType": "application/octet-stream", "buffer": b"SQLite"}
        await page.locator(".composer [type=file]").set_input_files(file)
        await page.get_by_role("textbox").fill("写报告")
        await press(page, "发送")
        released.set()
        await page.get_by_text("尚未发送").wait_for()
        await page.get_by_text("打开它需要内置服务器“gis”").wait_for()
        assert (await user.get("runs"))["runs"] == []

        await page.get_by_role("textbox").press("Enter")
        await page.locator(".reply").get_by_role("button", name="报告").click()
        await page.get_by_role("dialog").get_by_text("precious").wait_for()
        assert await page.locator(".reply button").count() == 1
        assert (await page.locator(".reply th").first.bounding_box())["height"] < 50

        [run] = (await user.get("runs"))["runs"]
        await user.end(run["run_id"])
        await page.keyboard.press("Escape")
        await press(page, "更多")
        await page.locator(".menu").get_by_role("button", name="撤销").click()
        await page.get_by_role("dialog").get_by_text("没有为它声明撤销方法").wait_for()
        await confirm(page, "撤销")
        undone, left = (page.locator(".card.undone .taken").nth(at) for at in (0, 1))
        assert "files__write_file" in await undone.inner_text()
        assert "没有为它声明撤销方法" in await left.inner_text()


async def test_a_newly_printed_address_leads_back_to_the_page(tmp_path, console):
    async with site(tmp_path, []) as user, console(user, "/#/approvals") as page:
        await page.locator(".signin").wait_for()
        await page.goto(f"/#token={user.token}")
        await page.get_by_text("Nothing is waiting").wait_for()
