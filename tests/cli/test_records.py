"""`vagus audit`, `policy`, `keys` and `store`."""

import asyncio
import csv
import io
import json
import sqlite3
from contextlib import closing
from typing import NamedTuple

import pytest

from tests.support.command import NOTES, json_lines, write_config
from vagus.cli.dispatch import dispatch
from vagus.config.secrets import Secrets
from vagus.store.approvals import Subject
from vagus.store.store import Store

RULES = [
    {"tool": "notes__add", "when": "args.text == 'no'", "action": "deny"},
    {"tool": "notes__*", "who": ["group:interns"], "action": "deny"},
]


class Printed(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(tmp_path, capfd):
    servers = {"notes": NOTES | {"cwd": str(tmp_path)}}
    config = write_config(tmp_path, mcpServers=servers, policy={"rules": RULES})
    return lambda *words: Printed(dispatch([*words, "--config", str(config)]), *capfd.readouterr())


def test_audit_lists_filters_and_exports_every_call(run):
    run("call", "notes__add", '{"text": "你好,\\n\\u001b[2J"}')
    run("call", "notes__add", '{"text": "no"}')
    run("call", "=1+1")

    calls = json_lines(run("audit", "--json").out)
    assert [
        (each["tool"], each["caller"], each["decision"], each["outcome"]) for each in calls
    ] == [
        ("notes__add", "user", "allow", "ok"),
        ("notes__add", "user", "deny", "denied"),
        ("=1+1", "user", "deny", "not_found"),
    ]
    assert calls[1]["rule"].startswith("policy.rules[0]")
    for words, expected in [
        (["--outcome", "denied"], calls[1:2]),
        (["--tool", "notes__*", "--since", "1H"], calls[:2]),
        (["--limit", "2"], calls[1:]),
        (["--until", "2020/1/5"], []),
        (["--since", "2020年1月5日 14:00"], calls),
    ]:
        assert json_lines(run("audit", "--json", *words).out) == expected
    assert run("audit", "--since", "3/4/2026").status == 2

    rows = list(csv.DictReader(io.StringIO(run("audit", "--csv").out.removeprefix("\ufeff"))))
    assert json.loads(rows[0]["arguments"]) == calls[0]["arguments"]
    assert rows[2]["tool"] == "'=1+1"
    table = run("audit").out
    assert (len(table.splitlines()), "\x1b" in table) == (4, False)


def test_verify_prints_the_head_and_names_the_first_bad_record(run, home):
    assert run("audit", "verify", run("audit", "verify").out).status == 0
    run("call", "notes__count")
    assert "Deleted 2 records" in run("audit", "prune", "--older-than", "0m").err
    run("call", "notes__count")
    head = run("audit", "verify").out.strip()
    assert head.startswith("5:")
    assert run("audit", "verify", head).status == 0
    assert run("audit", "verify", "5").status == 2

    with closing(sqlite3.connect(home / "vagus.db")) as database, database:
        database.execute("UPDATE audit SET tool = 'notes__other' WHERE seq = 4")
    assert run("audit", "verify") == (
        1,
        "",
        "The audit log is not sound. Record 4 has been altered.\n",
    )


def test_explain_names_the_rule_and_makes_no_call(run, tmp_path):
    denied = run("policy", "explain", "notes__add", '{"text": "no"}')
    assert denied.out.startswith("notes__add: deny\n  policy.rules[0]")
    assert "is for other callers" in denied.out

    answer = json.loads(run("policy", "explain", "notes__add", '{"text": "yes"}', "--json").out)
    assert (answer["agent"]["action"], answer["direct"]["action"]) == ("ask", "allow")
    run("keys", "add", "ann", "--group", "interns")
    assert "count: deny" in run("policy", "explain", "notes__count", "--caller", "ann").out
    assert not (tmp_path / "notes.txt").exists()
    assert run("audit", "--json", "--kind", "tool").out == ""


def test_approvals_are_listed_and_revoked_by_id_or_glob(run):
    async def grant():
        async with await Store.open(None, Secrets()) as store:
            for name in ("add", "count", "go"):
                await store.approvals.grant(Subject("user", "notes", "tool", name), "f")

    asyncio.run(grant())
    first = json.loads(run("policy", "approvals", "--json").out)[0]
    assert run("policy", "revoke", first["id"]).err == "Revoked notes__add for user.\n"
    assert "notes__count" in run("policy", "approvals").out
    assert run("policy", "revoke", "notes__*").status == 0
    assert run("policy", "revoke", "notes__*").status == 1


def test_a_key_s_token_is_alone_on_stdout_and_its_store_can_be_copied(run, tmp_path):
    target = f"sqlite:///{tmp_path}/copy.db"
    assert "There is no store" in run("store", "copy", target).err
    [token] = run("keys", "add", "ann", "--group", "a", "--group", "b,c").out.split()
    assert "a, b, c" in run("keys").out
    assert run("keys", "add", "ann").status == 1

    assert run("store", "copy", target).status == 0
    assert "already holds" in run("store", "copy", target).err
    assert run("keys", "revoke", "ann").status == 0
    assert run("keys", "list", "--json").out == "[]\n"

    async def find():
        async with await Store.open(target, Secrets()) as store:
            return await store.keys.find(token)

    assert asyncio.run(find()).name == "ann"


def test_keys_are_rotated_and_people_are_revoked_and_restored(run):
    assert run("keys", "add", "ann", "--expires", "soon").status == 2
    first = run("keys", "add", "ann", "--expires", "30d").out
    assert "never" not in run("keys").out
    assert run("keys", "rotate", "ann", "--grace", "1h").out not in ("", first)
    assert run("people", "revoke", "ann").err.count("\n") == 1
    assert "--same-person" in run("keys", "add", "ann").err
    assert "Nobody of that name" in run("people", "revoke", "00u8f3k2").err
    assert run("keys", "add", "ann", "--same-person").status == 0
    assert [each["name"] for each in json.loads(run("people", "--json").out)] == ["00u8f3k2"]
    assert [run("people", "restore", "00u8f3k2").status for _ in range(2)] == [0, 1]
    assert "new key" in run("vault", "rotate").err
