"""`vagus add FILE.mcpb`, on bundles made as version 0.3 and 0.4 of the manifest describe them."""

import json
import os
import stat
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.command import NOTES
from vagus.cli.manage import bundle_archive
from vagus.config.loading import load_config

OPTIONS = {
    "key": {"type": "string", "sensitive": True, "required": True},
    "folders": {"type": "directory", "multiple": True, "default": ["${HOME}/a", "${HOME}/b"]},
    "extras": {"type": "file", "multiple": True},
    "size": {"type": "number", "default": 10, "min": 1, "max": 100},
    "safe": {"type": "boolean", "default": True},
    "proxy": {"type": "string"},
}
CONFIGURED = {
    "command": "node",
    "args": ["${__dirname}${/}index.js", "${user_config.folders}", "${user_config.extras}"],
    "env": {name.upper(): f"${{user_config.{name}}}" for name in ("key", "size", "safe", "proxy")},
}


def pack(launch=CONFIGURED, files=(), server=None, **fields):
    server = server or {"type": "node", "entry_point": "index.js", "mcp_config": launch}
    manifest = {"manifest_version": "0.3", "name": "My Notes", "version": "1.0.0", "server": server}
    with zipfile.ZipFile("my.mcpb", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("manifest.json", "\ufeff" + json.dumps(manifest | fields))
        for name, content in dict(files).items():
            archive.writestr(name, content)
    return "my.mcpb"


def endpoint():
    return load_config().servers["my-notes"].endpoint


def test_a_signed_bundle_is_installed_once_agreed_to_and_its_server_works(vagus, home):
    launch = {"command": sys.executable, "args": ["-IS", "${__dirname}/server/main.py"]}
    file = pack(launch, {"server\\main.py": Path(NOTES["args"][1]).read_text("utf-8")})
    with Path(file).open("ab") as signed:
        signed.write(b"MCPB_SIG_V1\x03\0\0\0sigMCPB_SIG_END")
    assert vagus("add", file).status == 3 and not (home / "bundles").exists()
    assert vagus("add", file, "--yes").status == 0
    Path(file).unlink()
    assert "ready" in vagus("doctor", "my-notes").out
    assert "stay in" in vagus("remove", "my-notes").err


def test_defaults_fill_in_and_a_secret_stays_out_of_the_config(vagus, mine, tmp_path):
    file = pack(user_config=OPTIONS)
    assert "--set key=" in vagus("add", file, "--yes").err
    vagus("add", file, "--yes", "--set", "key=s3cret-1")
    server = endpoint()
    assert server.args == (f"{server.cwd}/index.js", f"{tmp_path}/a", f"{tmp_path}/b")
    assert server.env == {"KEY": "s3cret-1", "SIZE": "10", "SAFE": "true"}
    assert "s3cret" not in mine.text


def test_the_users_values_are_checked_and_their_paths_made_absolute(vagus, folder):
    words = ["add", pack(user_config=OPTIONS), "--yes", "--set", "key=k", "--set"]
    assert "at most 100" in vagus(*words, "size=500").err
    assert "true, false" in vagus(*words, "safe=maybe").err
    assert "not a folder" in vagus(*words, "folders=nowhere").err
    (folder / "文 件").mkdir()
    vagus(*words, f"folders=文 件{os.pathsep}{folder}")
    assert endpoint().args[1:] == (str(folder / "文 件"), str(folder))


def test_this_platforms_program_is_chosen_and_made_executable(vagus):
    own = {"command": "bin/mine", "env": {"LIB": "lib"}}
    launch = {"command": "bin/other", "args": ["-v"], "platform_overrides": {sys.platform: own}}
    vagus(
        "add",
        pack(server={"type": "binary", "mcp_config": launch}, files={"bin/mine": ""}),
        "--yes",
    )
    server = endpoint()
    assert (server.command, server.args) == (f"{server.cwd}/bin/mine", ("-v",))
    assert server.env == {"LIB": "lib"} and os.access(server.command, os.X_OK)


def test_a_uv_bundle_needs_no_command(vagus):
    vagus("add", pack(server={"type": "uv", "entry_point": "s.py"}, files={"s.py": ""}), "--yes")
    assert (endpoint().command, endpoint().args) == ("uv", ("run", f"{endpoint().cwd}/s.py"))


def test_a_bundle_cannot_read_the_users_variables(vagus, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "private")
    args = ["${MY_TOKEN}", "$MY_TOKEN", "${user_config.a}", "$MY_${user_config.b}"]
    options = {"a": {"default": "${env:MY_TOKEN}"}, "b": {"default": "TOKEN"}}
    vagus("add", pack({"command": "node", "args": args}, user_config=options), "--yes")
    assert endpoint().args == ("${MY_TOKEN}", "$MY_TOKEN", "${env:MY_TOKEN}", "$MY_TOKEN")


LINK = zipfile.ZipInfo("link")
LINK.external_attr = (stat.S_IFLNK | 0o777) << 16


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"files": {"../out": ""}}, "leads out"),
        ({"files": {"a\\..\\..\\out": ""}}, "leads out"),
        ({"files": {"/out": ""}}, "leads out"),
        ({"files": {"C:/out": ""}}, "leads out"),
        ({"files": {LINK: "target"}}, "is a link"),
        ({"files": {"./manifest.json": "{}"}}, "twice"),
        ({"files": {"a": "", "a/b": ""}}, "cannot be unpacked"),
        ({"files": {"zeros": "0" * 20_000}}, "over the limit"),
        ({"compatibility": {"platforms": ["plan9"]}}, "is for plan9"),
        ({"server": {"type": "cobol"}}, "manifest.json is not valid"),
        ({"server": {"type": "uv", "entry_point": "gone.py"}}, "no such entry point"),
    ],
)
def test_a_bad_bundle_is_refused_and_leaves_nothing(vagus, home, fields, words, monkeypatch):
    monkeypatch.setattr(bundle_archive, "MAX_BYTES", 10_000)
    assert words in vagus("add", pack(**fields), "--yes").err
    assert not [*home.glob("bundles/*"), *home.glob("vagus.json")]


def test_a_file_that_is_no_bundle_is_named(vagus):
    assert "no such file" in vagus("add", "my.mcpb").err
    Path("my.mcpb").write_bytes(Path(pack()).read_bytes()[:100])
    assert "damaged" in vagus("add", "my.mcpb").err
