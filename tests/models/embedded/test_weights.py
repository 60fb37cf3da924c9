"""Downloads, from a hub of our own on loopback."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import psutil
import pytest

from vagus.config.sections import ModelConfig
from vagus.errors import ConfigError, VagusError
from vagus.models.embedded.model import open_embedded
from vagus.models.embedded.weights import obtain

REVISION = "a" * 40


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        repository, _, name = path.removeprefix("/api/models")[1:].partition(
            f"/resolve/{REVISION}/"
        )
        files = self.server.repositories.get(repository)
        if files is None:
            self.send_error(404)
            return
        siblings = [{"rfilename": each} for each in files]
        listing = {"id": repository, "sha": REVISION, "siblings": siblings}
        body = files[name] if name else json.dumps(listing).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", REVISION)
        self.end_headers()
        if self.command == "GET":
            self.server.fetched += filter(None, [name])
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, babbler):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.repositories = {"acme/tiny": {f.name: f.read_bytes() for f in babbler.iterdir()}}
        server.fetched = []
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


async def start(name):
    await (await open_embedded(ModelConfig(name=f"local:{name}"))).close()


async def test_a_model_is_announced_and_converted_once_and_then_needs_no_hub(hub, cache, capfd):
    await start("acme/tiny")
    first_line = capfd.readouterr().err.splitlines()[0]
    assert "Downloading acme/tiny" in first_line
    assert "--model" in first_line
    assert {each.suffix for each in (cache / "models").iterdir()} <= {".gguf", ".lock"}

    hub.repositories.clear()
    await start("acme/tiny")
    assert capfd.readouterr().err == ""


async def test_a_ready_made_gguf_is_preferred(hub, babbler):
    ready = obtain(str(babbler)).read_bytes()
    hub.repositories["ggml-org/tiny-GGUF"] = {"tiny-f16.gguf": b"", "tiny-Q4_K_M.gguf": ready}
    await start("acme/tiny")
    assert hub.fetched == ["tiny-Q4_K_M.gguf"]


async def test_an_unknown_name_is_one_line(hub):
    with pytest.raises(ConfigError, match='has no model "acme/huge"'):
        await start("acme/huge")


async def test_a_model_that_cannot_be_converted_is_refused_before_its_weights_are_fetched(hub):
    hub.repositories["acme/tiny"]["config.json"] = b'{"model_type": "bert"}'
    with pytest.raises(VagusError, match='cannot convert this "bert" model'):
        await start("acme/tiny")
    assert hub.fetched == ["config.json"]


@pytest.mark.parametrize(
    ("library", "gauge", "message"),
    [(shutil, "disk_usage", "of disk"), (psutil, "virtual_memory", "of memory")],
)
def test_too_little_room_is_reported_first(babbler, cache, monkeypatch, library, gauge, message):
    monkeypatch.setattr(library, gauge, lambda *_: SimpleNamespace(free=10, available=-1e12))
    with pytest.raises(VagusError, match=message):
        obtain(str(babbler))
    assert not list(cache.rglob("*gguf*"))


def test_truncated_weights_give_a_message_and_no_model(babbler, cache, tmp_path):
    folder = shutil.copytree(babbler, tmp_path / "copy")
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-500])
    with pytest.raises(VagusError, match="damaged or incomplete"):
        obtain(str(folder))
    assert not list(cache.rglob("*.gguf"))
