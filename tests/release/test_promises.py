"""What each release offered still exists, and what it stored still opens."""

import asyncio
import json
import shutil
from functools import cache

import pytest

import vagus
from scripts.release_formats import paused_run
from scripts.release_record import RECORDS, TOOLS, bundled_tools, documents, surface
from tests.support.command import json_lines, write_config
from tests.support.scripted_model import ScriptedServer
from vagus.cli.dispatch import dispatch
from vagus.guard.caller import Caller

RELEASES = sorted(path.parent for path in RECORDS.glob("*/surface.txt"))
SERVERS = {
    "files": {"builtin": "files"},
    "knowledge": {"builtin": "knowledge", "options": {"embeddingModel": False}},
}
# Keywords of a schema that refuse a value, if they are added.
BOUNDS = {
    "enum",
    "maxItems",
    "maxLength",
    "maximum",
    "minItems",
    "minLength",
    "minimum",
    "pattern",
    "required",
}
WORDING = ("description", "summary", "version", "reason")
# Where a config may now say more, or get more, than in a release. None that worked has stopped.
WIDENED = {
    "/$defs/GatewayConfig/properties/maxCallers/default was 100, and is 1000",
    # It is a string or unset. Unset, Vagus still asks the issuer for openid.
    "/$defs/Issuer/properties/scope/type was 'string', and is gone",
    "/$defs/Issuer/properties/scope/default was 'openid', and is gone",
}
# Limits that a release lacked, and that lie above any real use.
BOUNDED = {"/files__list_files/input/properties/pattern/maxLength is new"}  # 1,000 characters

documents_now, surface_now = cache(documents), cache(surface)


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture
def run(home, tmp_path, monkeypatch, capsys):
    """A command in the home that 0.1.0 left."""
    shutil.unpack_archive(RECORDS / "0.1.0" / "home.zip", home)
    monkeypatch.chdir(tmp_path)
    config = write_config(tmp_path, mcpServers=SERVERS)

    def run(*words):
        assert dispatch([*words, "--config", str(config)]) == 0
        return capsys.readouterr().out

    return run


def test_this_version_has_a_record():
    assert RECORDS / vagus.__version__ in RELEASES, "Run: python -m scripts.release_record"


def test_nothing_public_is_gone(release):
    promised = (release / "surface.txt").read_text(encoding="utf-8").splitlines()
    assert sorted(set(promised) - set(surface_now())) == []


def departures(promised, now, place=""):
    """Where `now` lacks or alters what was promised. It may add keys, choices and wording."""
    key = place.rpartition("/")[2]
    if isinstance(promised, dict) and isinstance(now, dict):
        added = BOUNDS & now.keys() - promised.keys() if "type" in promised else ()
        return [f"{place}/{name} is new" for name in added if now[name] != []] + [
            found
            for name, each in promised.items()
            for found in departures(each, now.get(name, ...), f"{place}/{name}")
        ]
    if isinstance(promised, list) and isinstance(now, list):
        if key in ("anyOf", "enum", "parameters"):
            lost = [old for old in promised if all(departures(old, new) for new in now)]
            return [f"{place} lacks {each}" for each in lost]
        if len(promised) == len(now):
            return departures(dict(enumerate(promised)), dict(enumerate(now)), place)
    if key in WORDING and isinstance(promised, str) and isinstance(now, str):
        return []
    became = "gone" if now is ... else repr(now)
    return [] if promised == now else [f"{place} was {promised!r}, and is {became}"]


def test_a_departure_is_noticed():
    promised = {"a": [1, 2], "enum": ["x"], "summary": "Old."}
    assert departures(promised, {"a": [1, 2], "enum": ["y", "x"], "summary": "New.", "b": 1}) == []
    assert len(departures(promised, {"a": [2, 1], "enum": ["y"]})) == 4
    assert departures({"type": "string"}, {"type": "string", "maxLength": 9}) != []


@pytest.mark.parametrize("name", ["openapi.json", "config.schema.json", "formats.json"])
def test_its_documents_and_formats_still_hold(release, name):
    promised = json.loads((release / name).read_bytes())
    assert set(departures(promised, documents_now()[name])) - WIDENED == set()


@pytest.mark.full
async def test_bundled_tools_take_and_give_what_they_did():
    now = await bundled_tools()
    for path in TOOLS.glob("*.json"):
        assert set(departures(json.loads(path.read_bytes()), now)) - BOUNDED == set(), path.stem


def test_a_paused_run_is_stored_as_it_was(tmp_path):
    now = paused_run(tmp_path)
    for release in RELEASES:
        assert departures(json.loads((release / "paused-run.json").read_bytes()), now) == []


def test_its_runs_audit_log_and_keys_are_whole(run):
    runs = {each["status"]: each["run_id"] for each in json.loads(run("runs", "--json"))}
    assert "你好, Beijing" in run("show", runs["done"])
    assert json_lines(run("audit", "--json"))[0]["tool"] == "files__write_file"
    run("audit", "verify")
    assert "staff" in run("keys", "list")


def test_its_paused_run_goes_on(run, tmp_path):
    [paused] = json.loads(run("runs", "--json", "--status", "paused"))

    async def resume(config):
        async with (
            vagus.Host.from_config(config, model="openai-chat:scripted") as host,
            host.conversation(paused["run_id"], approve=lambda _: True) as conversation,
        ):
            return await conversation.run()

    with ScriptedServer(["Written."]) as model:
        assert asyncio.run(resume({"model": model.config, "mcpServers": SERVERS})).status == "done"
    assert (tmp_path / "later.txt").read_text() == "It waited."


def test_the_plan_that_release_0_1_0_left_for_review_is_known_as_one(home, tmp_path, monkeypatch):
    shutil.unpack_archive(RECORDS / "0.1.0" / "home-with-plan.zip", home)
    monkeypatch.chdir(tmp_path)
    asked = []

    async def resume(config):
        async with vagus.Host.from_config(config) as host:
            [item] = await host.inbox.approvals(Caller())
            assert item.approval.kind == "plan"
            approve = lambda approval: asked.append(approval.kind) is None  # noqa: E731
            async with host.conversation(item.run.id, approve=approve) as conversation:
                return await conversation.run()

    with ScriptedServer(["Hello.", "Greeted."]) as model:
        assert asyncio.run(resume({"model": model.config})).answer == "Greeted."
    assert asked == ["config", "plan"]


def test_its_macro_replays(run, tmp_path):
    run("macro", "run", "greet", "city=Wuhan", "--yes")
    assert (tmp_path / "Wuhan.txt").read_text(encoding="utf-8") == "你好, Wuhan"


@pytest.mark.full
def test_its_index_is_searched(run):
    assert "你好, Beijing" in run("search", "你好")
