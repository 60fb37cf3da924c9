import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vagus.config.variables import Variables, escape_references, save_inputs


@pytest.mark.parametrize(
    "form", ["${T}", "${env:T}", "$T", "{env:T}", "${T:-x}", "${UNSET_:-${T}}"]
)
def test_every_form_works_in_every_field(server, monkeypatch, tmp_path, form):
    monkeypatch.setenv("T", "a b")
    (tmp_path / "a b").mkdir()
    local = server({"command": form, "args": [form], "env": {"K": form}, "cwd": form}).endpoint
    assert (local.command, local.args, local.env) == ("a b", ("a b",), {"K": "a b"})
    assert local.cwd == str(tmp_path / "a b")
    remote = server({"url": f"http://h/{form}", "headers": {"K": f"Bearer {form}"}}).endpoint
    assert (remote.url, remote.headers) == ("http://h/a b", {"K": "Bearer a b"})


def test_a_default_may_be_a_url(server):
    assert server({"url": "${UNSET_:-http://h:80/mcp}"}).endpoint.url == "http://h:80/mcp"


@pytest.mark.parametrize("form", ["${UNSET_}", "$UNSET_", "${env:UNSET_}"])
def test_an_unset_variable_is_named_and_stops_only_its_server(load, form):
    config = load({"a": {"url": "http://h", "headers": {"K": form}}, "b": {"command": "x"}})
    assert list(config.servers) == ["b"]
    assert 'mcp.json:5: server "a": headers.K: the variable UNSET_ is not set' in config.broken["a"]


def test_dollars_that_are_no_reference_stay(server, monkeypatch):
    monkeypatch.setenv("T", "${HOME}")
    args = ["$${T}", "pa$S", "$5", "$filter", "${T}", "-c", "echo $PATH"]
    expected = ("${T}", "pa$S", "$5", "$filter", "${HOME}", "-c", "echo $PATH")
    assert server({"command": "sh", "args": args}).endpoint.args == expected


def test_a_script_keeps_its_own_references(server, monkeypatch, tmp_path):
    monkeypatch.setenv("T", "t")
    script = "run ${1} ${f%.txt} ${@} ${T} ${UNSET_:-d} ${workspaceFolder}"
    expanded = server({"command": "sh", "args": ["-c", script]}).endpoint.args[1]
    assert expanded == f"run ${{1}} ${{f%.txt}} ${{@}} t d {tmp_path}"


def test_an_input_comes_from_its_variable_then_a_saved_answer_then_its_default(
    load, server, monkeypatch
):
    entry = {"command": "x", "env": {"K": "${input:api-key}"}}
    assert "VAGUS_INPUT_API_KEY" in load({"servers": {"a": entry}}).broken["a"]
    inputs = [{"id": "api-key", "type": "promptString", "default": "default"}]
    assert server(entry, inputs=inputs).endpoint.env == {"K": "default"}
    save_inputs({"api-key": "saved"})
    assert server(entry, inputs=inputs).endpoint.env == {"K": "saved"}
    monkeypatch.setenv("VAGUS_INPUT_API_KEY", "variable")
    assert server(entry, inputs=inputs).endpoint.env == {"K": "variable"}


def test_an_env_file_feeds_the_server_and_its_references(server, tmp_path):
    (tmp_path / ".env").write_text('# c\r\nexport A="1 2"\r\nB=3\r\n', encoding="utf-8-sig")
    endpoint = server(
        {"command": "x", "args": ["${A}"], "env": {"B": "4"}, "envFile": ".env"}
    ).endpoint
    assert (endpoint.args, endpoint.env) == (("1 2",), {"A": "1 2", "B": "4"})


def test_secrets_are_masked_and_ordinary_values_are_not(load, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "s3cret-1")
    save_inputs({"k": "s3cret-2"})
    args = [
        "${GH_TOKEN}",
        "--api-key",
        "s3cret-3",
        "postgres://u:s3cret-4@h/db",
        "--user",
        "annabel",
    ]
    env = {"TOKEN_URL": "https://h/token", "DB_PASSWORD": "s3cret-5", "REGION": "eu-west-1"}
    remote = {"url": "http://h/?key=s3cret-6", "headers": {"Authorization": "Bearer s3cret-7"}}
    secrets = load({"a": {"command": "x", "args": args, "env": env}, "b": remote}).secrets
    assert secrets.mask([f"s3cret-{n}" for n in range(1, 8)]) == ["[secret]"] * 7
    ordinary = "annabel https://h/token eu-west-1"
    assert secrets.mask(ordinary) == ordinary


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.sampled_from(["$", "{", "}", "K", "env:", ":-", " ", "${K}"])).map("".join))
def test_a_strangers_text_draws_on_no_variable(text):
    variables = Variables({"K": "leaked"})
    assert "leaked" not in str(
        variables.expand([escape_references(text), "-c", escape_references(text)])
    )


def test_a_key_is_known_by_its_shape_and_in_its_escaped_forms(load):
    one, two, plain = ("4eC39HqLyjWDarjtT1zdp7d" + end for end in "abc")
    env = {
        "STRIPE": f"sk_live_{one}",
        "BOARD_ID": plain,
        "DATA": f"/srv/{plain}",
        "PASS": 'a"b/é+1',
    }
    secrets = load({"a": {"command": "x", "env": env}, "b": {"url": f"http://h/{two}/mcp"}}).secrets
    escaped = ['a\\"b/\\u00e9+1', "a%22b%2F%C3%A9%2B1"]
    assert secrets.mask([one, two, *escaped, plain]) == [*["[secret]"] * 4, plain]
