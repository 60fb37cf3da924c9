import asyncio
import json
import shutil
import sqlite3
import stat
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.command import vagus
from vagus.cli.dispatch import dispatch
from vagus.config.secrets import Secrets
from vagus.store.audit import Intent
from vagus.store.store import Store

RELEASED_HOME = Path(__file__).parents[1] / "release" / "0.1.0" / "home.zip"


def command(*words):
    return dispatch(list(map(str, words)))


def test_a_home_in_use_is_restored_whole(home, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.unpack_archive(RELEASED_HOME, home)
    (home / "skills").symlink_to(tmp_path)
    (home / "工具.sh").touch(0o700)
    assert command("runs", "--json") == 0
    runs, backup, new = capsys.readouterr().out, home / "saved.zip", tmp_path / "new"
    with closing(sqlite3.connect(home / "knowledge" / "open.db", isolation_level=None)) as live:
        live.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 7; BEGIN")
        live.execute("INSERT INTO t VALUES (8)")
        assert command("backup", backup) == 0
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert command("restore", backup) == 1
    assert "is not empty" in capsys.readouterr().err

    monkeypatch.setenv("VAGUS_HOME", str(new))
    assert command("restore", backup) == command("runs", "--json") == 0
    assert capsys.readouterr().out == runs
    with closing(sqlite3.connect(new / "knowledge" / "open.db")) as restored:
        assert restored.execute("SELECT * FROM t").fetchall() == [(7,)]
    assert (new / "macros/greet.py").read_bytes() == (home / "macros/greet.py").read_bytes()
    assert (new / "skills").readlink() == tmp_path
    assert stat.S_IMODE((new / "工具.sh").stat().st_mode) == 0o700
    assert not (new / "saved.zip").exists()


@pytest.mark.parametrize("damage", ["cut", "flipped", "foreign"])
def test_a_damaged_backup_restores_nothing(damage, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    backup, new = tmp_path / "saved.zip", tmp_path / "new"
    assert command("backup", backup) == 0
    content = backup.read_bytes()
    backup.write_bytes(content[:-40] if damage == "cut" else content[:99] + b"??" + content[101:])
    if damage == "foreign":
        zipfile.ZipFile(backup, "w").close()
    monkeypatch.setenv("VAGUS_HOME", str(new))
    assert command("restore", backup) == 1
    assert "is not a whole backup" in capsys.readouterr().err
    assert list(new.iterdir()) == []


@pytest.mark.full
async def test_a_store_elsewhere_is_saved_while_written_and_never_overwritten(
    store, url, home, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    home.mkdir(exist_ok=True)
    (home / "vagus.json").write_text(json.dumps({"store": url}))
    token, backup, new = await store.keys.add("ann"), tmp_path / "saved.zip", tmp_path / "new"
    saving = asyncio.create_task(asyncio.to_thread(vagus, "backup", str(backup)))
    while not saving.done():
        await store.audit.refuse(Intent("ann", "tool", "a__b", {}, "deny", ""), "denied")
        await asyncio.wait([saving], timeout=0.002)
    assert saving.result().returncode == 0

    monkeypatch.setenv("VAGUS_HOME", str(new))
    assert "already holds" in vagus("restore", str(backup)).stderr
    assert list(new.iterdir()) == []
    (tmp_path / "empty.json").write_text("{}")
    assert vagus("restore", str(backup), "--config", "empty.json").returncode == 0
    async with await Store.open(None, Secrets()) as restored:
        assert (await restored.keys.find(token)).name == "ann"
        assert (await store.audit.verify((await restored.audit.verify()).head)).problem is None
