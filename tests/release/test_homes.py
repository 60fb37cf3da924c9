"""A home that a release left, on either engine, is whole. `scripts/release_homes.py` made each."""

from datetime import UTC, datetime

import keyring
import msgspec
import pytest
import pytest_asyncio

from scripts.release_homes import HOMES
from tests.support.databases import Postgres
from tests.support.gateway import running
from tests.support.issuer import OAuthClient
from tests.support.sample_home import KEYRINGS, TOKEN, sample_home
from tests.support.scripted_model import call
from tests.support.site import Visitor, last_said
from vagus import Host
from vagus.cli.audit import _parse_head
from vagus.store import clock

pytestmark = [pytest.mark.full, pytest.mark.asyncio(loop_scope="module")]


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


@pytest_asyncio.fixture(
    scope="module",
    loop_scope="module",
    params=sorted(HOMES.glob("*.zip")),
    ids=lambda zip: zip.stem,
)
async def sample(request, postgres):
    """The home, with a gateway that serves it to the `admin` and to `ana`, who has a key."""
    engine = request.param.stem.rpartition("-")[2]
    async with sample_home(engine, postgres) as sample:
        sample.restore(request.param)
        with pytest.MonkeyPatch.context() as patch:
            for name, value in sample.environment.items():
                patch.setenv(name, value)
            patch.setattr(
                "keyring.core._keyring_backend", keyring.core.load_keyring(KEYRINGS[engine])
            )
            patch.chdir(sample.project)
            async with running(None, console_token=TOKEN) as served:
                sample.served, sample.host = served, served.host
                sample.admin = Visitor(served, TOKEN)
                sample.ana = Visitor(served, sample.facts["key"])
                yield sample


@pytest.fixture
def home():
    """In place of the empty home that other tests get."""


@pytest.fixture
def format_2(sample):
    if sample.facts["format"] < 2:
        pytest.skip("format 1 stored none")


def text_of(sample, name):
    return (sample.project / name).read_text(encoding="utf-8")


async def resume(sample, name, *replies):
    """Say yes to all that a run asks. Returns its answer, and the tools that it asked about."""
    asked = []
    sample.replies += replies

    def approve(approval):
        asked.append(approval.tool or approval.kind)
        return True

    async with sample.host.conversation(sample.facts[name], approve=approve) as conversation:
        result = await conversation.run()
    assert (result.status, list(sample.replies)) == ("done", [])
    return result.answer, asked


async def test_its_usage_is_summed(sample, format_2):
    day = datetime.fromtimestamp(sample.facts["time"], UTC).date()
    usage = await sample.admin.get(f"admin/usage?group=staff&since={day}&until={day}")
    assert usage["total"]["requests"] >= 7


async def test_its_runs_are_listed_as_they_stood(sample):
    listed = {run["run_id"]: run["status"] for run in (await sample.admin.get("runs"))["runs"]}
    names = ("done run", "killed run", "paused macro", "paused program", "paused plan")
    statuses = [listed[sample.facts[name]] for name in names]
    assert statuses == ["done", "stopped", "paused", "paused", "paused"]


async def test_a_finished_run_is_undone(sample):
    run = sample.facts["done run"]
    await sample.admin.post(f"runs/{run}/undo")
    await sample.admin.end(run)
    for asked in (await sample.admin.get(f"approvals?run={run}"))["approvals"]:
        await sample.admin.post(f"approvals/{asked['id']}", approved=True)
    await sample.admin.end(run)
    assert text_of(sample, "Beijing.txt") == "Before."


async def test_a_macro_goes_on_and_replays(sample):
    assert (await resume(sample, "paused macro"))[1] == ["files__write_file"]
    assert text_of(sample, "Xian.txt") == "你好, Xian"
    await sample.host.call("macro__greet", {"city": "Wuhan"})
    assert text_of(sample, "Wuhan.txt") == "你好, Wuhan"


async def test_a_program_goes_on_and_repeats_no_call(sample):
    assert await resume(sample, "paused program", "Ran.") == ("Ran.", ["files__write_file"])
    assert text_of(sample, "program.txt") == "Ran."
    assert text_of(sample, "notes.txt").count("program") == 1


async def test_a_plan_goes_on_from_its_second_step(sample):
    answer, asked = await resume(sample, "paused plan", "Written.", "Merged.")
    assert (answer, asked) == ("Merged.", ["files__write_file"])
    assert "Noted." in last_said(sample.model.requests[-1])
    assert text_of(sample, "plan.txt") == "Planned."
    assert text_of(sample, "notes.txt").count("plan") == 1


async def test_a_call_that_was_cut_off_is_not_sent_again_under_yes(sample):
    async with sample.host.conversation(sample.facts["killed run"]) as conversation:
        result = await conversation.run()
    assert result.status == "paused" and "unknown" in result.reason


async def test_a_key_answers_its_paused_run_and_a_revoked_one_is_refused(sample):
    sample.replies.append("Gone.")
    [asked] = await sample.ana.waiting()
    await sample.ana.post(f"approvals/{asked['id']}", approved=True)
    assert (await sample.ana.end(sample.facts["paused by key"]))["answer"] == "Gone."
    assert (await sample.ana.get("me"))["groups"] == ["staff"]
    await Visitor(sample.served, sample.facts["revoked key"]).get("me", 401)


@pytest.mark.parametrize(
    "step",
    [call("notes__add", text="again"), call("files__write_file", path="again.txt", content="A")],
    ids=lambda step: step.tool,
)
async def test_a_remembered_approval_holds(sample, step):
    sample.replies += [step, "Done."]
    run = await sample.ana.end(await sample.ana.start())
    sample.replies.clear()
    assert run["status"] == "done", run["reason"]


async def test_its_login_is_renewed_for_its_pinned_server(sample):
    result = await sample.host.call("crm__echo", {"text": "in"})
    assert result["content"][0]["text"] == "in"
    assert (sample.authority.grants, sample.authority.logins) == (["refresh_token"], [])


async def test_its_index_is_searched_by_words_and_by_meaning(sample):
    async with Host.from_config("documents/vagus.json") as host:
        for query, source in {"sleeps": "pets.md", "出发": "交通.md", "railway": "交通.md"}.items():
            found = await host.call("knowledge__search", {"query": query})
            assert found["structuredContent"]["results"][0]["source"].endswith(source), query


async def test_its_audit_log_has_every_call_and_goes_on_from_its_head(sample):
    await sample.host.call("notes__go")
    audit = sample.host.store.audit
    calls = {
        each.seq: msgspec.json.decode(msgspec.json.encode(each)) async for each in audit.calls()
    }
    for then in sample.facts["calls"]:
        assert {key: calls[then["seq"]][key] for key in then} == then
    assert (await audit.verify(_parse_head(sample.facts["head"]))).problem is None


async def test_its_rule_limit_and_budget_hold(sample, format_2):
    assert "rules/unsigned" in await sample.ana.post("tools/notes__sign", 403)
    await sample.ana.post("tools/notes__count")
    await sample.ana.post("tools/notes__count", 429)
    [budget] = (await sample.admin.get("admin/budgets"))["budgets"]
    assert (budget["id"], budget["budget"]["tokens"]) == ("staff", 100_000)


async def test_its_account_reaches_the_server_that_an_admin_added(sample, format_2):
    sample.authority.tokens["desk-key"] = {"read"}
    assert (await sample.ana.post("tools/desk__echo", text="in"))["content"][0]["text"] == "in"


async def test_its_sign_in_is_renewed(sample, format_2, monkeypatch):
    now, since = clock.now, clock.now() - round(sample.facts["time"] * 1_000_000)
    monkeypatch.setattr(clock, "now", lambda: now() - since)  # a sign-in ends after 30 idle days
    signed_in = sample.facts["sign-in"]
    client = OAuthClient(sample.served.http, sample.served.url, signed_in["client"])
    tokens = await client.refresh(signed_in["tokens"])
    assert (await Visitor(sample.served, tokens["access_token"]).get("me"))["groups"] == ["staff"]


async def test_its_upload_notes_and_schedule_are_there(sample, format_2):
    assert await sample.ana.download(f"uploads/{sample.facts['upload']}") == "茶叶".encode()
    assert "Ana likes tea." in str(await sample.ana.get("memory"))
    [schedule] = (await sample.admin.get("schedules"))["schedules"]
    assert all(part in schedule["description"] for part in ("0 9 1 1 *", "Urumqi", "Lhasa"))
