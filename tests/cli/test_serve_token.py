"""Where `vagus serve` shows the console's token."""

import json
import os
import urllib.error
import urllib.request

import pytest

from tests.support.command import write_config
from tests.support.gateway import served
from tests.support.terminal import Screen

KEYS = {"auth": "keys"}


def ask(url, token, method="GET"):
    headers = {"Authorization": f"Bearer {token}"}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(url, headers=headers, method=method)) as response:
        return json.load(response)


def test_with_auth_on_no_token_goes_to_a_log(tmp_path):
    token = "chosen-by-the-operator"
    with served(tmp_path, env=os.environ | {"VAGUS_TOKEN": token}, gateway=KEYS) as process:
        line = process.stdout.readline()
        assert ask(f"{process.url}/v1/me", token)["admin"]
    assert "vagus keys add NAME --group admin" in line and "#token" not in line
    assert token not in line + (tmp_path / "log").read_text(encoding="utf-8")


@pytest.mark.full
def test_a_token_that_went_to_a_log_ends_when_auth_is_turned_on(tmp_path):
    with served(tmp_path) as process:
        token = process.stdout.readline().split("#token=")[1].strip()
        assert ask(f"{process.url}/v1/me", token)["admin"]
        write_config(tmp_path, gateway=KEYS)
        with pytest.raises(urllib.error.HTTPError, match="401"):
            ask(f"{process.url}/v1/servers/reload", token, "POST")
            ask(f"{process.url}/v1/me", token)


@pytest.mark.full
def test_a_terminal_is_shown_the_token(tmp_path):
    with Screen("serve", "--port", "0", "--config", write_config(tmp_path, gateway=KEYS)) as screen:
        screen.until("Console: ")
        url, _, token = screen.until("\n").strip().partition("/#token=")
        assert ask(f"{url}/v1/me", token)["admin"]
