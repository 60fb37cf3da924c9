"""Downloads, from a hub of our own on loopback."""

import asyncio
import errno
import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import huggingface_hub
import psutil
import pytest

from vagus.config.sections import ModelConfig
from vagus.errors import ConfigError, VagusError
from vagus.models.embedded import catalog, download
from vagus.models.embedded.model import open_embedded
from vagus.models.embedded.weights import obtain

REVISION = "a" * 40


def sha256(body):
    return hashlib.sha256(body).hexdigest()


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        repository, _, file = path.removeprefix("/api/models")[1:].partition("/resolve/")
        revision, _, name = file.partition("/")
        files = self.server.repositories.get(repository)
        if files is None or revision not in ("", *self.server.revisions):
            self.send_error(404)
            return
        body = files[name] if name else json.dumps(self.listing(repository, files)).encode()
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        self.send_header("Content-Length", str(len(body) - start))
        self.send_header("ETag", sha256(body))
        self.send_header("X-Repo-Commit", revision or self.server.revisions[-1])
        self.end_headers()
        if self.command == "GET" and name:
            self.server.fetched.append(name)
            self.server.starts.append((revision, start))
            self.server.send(self.wfile, body[start:])
        elif self.command == "GET":
            self.wfile.write(body)

    def listing(self, repository, files):
        siblings = [
            {
                "rfilename": name,
                "lfs": {"size": len(body), "sha256": sha256(body), "pointerSize": 1},
            }
            for name, body in files.items()
        ]
        return {"id": repository, "sha": self.server.revisions[-1], "siblings": siblings}

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def send_whole(stream, body):
    stream.write(body)


@pytest.fixture
def hub(monkeypatch, babbler):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.repositories = {"acme/tiny": {f.name: f.read_bytes() for f in babbler.iterdir()}}
        server.revisions = [REVISION]
        server.fetched, server.starts = [], []
        server.send = send_whole
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("HF_ENDPOINT", url)  # for a worker; this process has read it already
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(huggingface_hub, "model_info", huggingface_hub.HfApi(url).model_info)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


async def start(name):
    await (await open_embedded(ModelConfig(name=f"local:{name}"))).close()


async def test_a_model_is_announced_and_converted_once_and_then_needs_no_hub(hub, cache, capfd):
    await start("acme/tiny")
    first_line, *rest = capfd.readouterr().err.splitlines()
    phases = list(dict.fromkeys(line.split()[0] for line in rest))
    assert phases == ["Downloading", "Checking", "Converting", "Saving"]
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


@pytest.fixture
def pinned(hub, monkeypatch):
    """Pins the default model's name to the tiny model's files, as they are now."""
    files = hub.repositories[catalog.DEFAULT_MODEL] = hub.repositories["acme/tiny"]
    hashes = {name: sha256(body) for name, body in files.items()}
    default = catalog.CATALOG[0]
    pin = default.pin._replace(revision=REVISION, sha256=hashes)
    monkeypatch.setattr(catalog, "CATALOG", (default._replace(pin=pin),))
    return files


def test_the_default_is_its_pinned_revision_despite_a_newer_one_and_a_ready_made_gguf(hub, pinned):
    hub.revisions.append("b" * 40)
    hub.repositories["ggml-org/SmolLM3-3B-GGUF"] = {"SmolLM3-Q4_K_M.gguf": b"GGUF"}
    obtain(catalog.DEFAULT_MODEL)
    assert set(hub.fetched) == set(pinned)
    assert {revision for revision, _ in hub.starts} == {REVISION}


def test_a_mirror_without_the_pinned_revision_serves_only_if_its_files_are_the_same(hub, pinned):
    hub.revisions = ["b" * 40]
    obtain(catalog.DEFAULT_MODEL).unlink()

    pinned["model.safetensors"] = pinned["model.safetensors"][:-1] + b"?"
    with pytest.raises(VagusError, match=r"model\.safetensors .* damaged or changed"):
        obtain(catalog.DEFAULT_MODEL)


def test_the_default_that_an_earlier_release_prepared_needs_no_download(hub, cache):
    kept = cache / "models" / "HuggingFaceTB--SmolLM3-3B.gguf"
    kept.parent.mkdir()
    kept.write_bytes(b"GGUF")
    assert obtain(catalog.source_of("local")) == kept


def test_every_name_in_the_catalog_leads_to_its_pinned_files(hub):
    for each in catalog.CATALOG:
        hub.revisions = [each.pin.revision, REVISION]
        hub.repositories[each.pin.repository] = dict.fromkeys(
            ["q4_k_m.gguf", *each.pin.sha256], b""
        )
        found = download.find_download(catalog.source_of(each.name))
        assert (found.revision, list(found.sizes)) == (each.pin.revision, list(each.pin.sha256))


@pytest.mark.full
async def test_an_interrupted_file_is_continued(hub, babbler, cache):
    piece = huggingface_hub.constants.DOWNLOAD_CHUNK_SIZE
    whole = obtain(str(babbler)).read_bytes() + bytes(2 * piece)
    hub.repositories["acme/big"] = {"big.gguf": whole}
    interrupted = threading.Event()
    hub.send = lambda stream, body: stream.write(body[: piece + 1]) and interrupted.wait()

    starting = asyncio.create_task(start("acme/big"))
    while not (starting.done() or any(f.stat().st_size for f in cache.rglob("big.gguf"))):
        await asyncio.sleep(0.05)
    starting.cancel()  # which kills the worker
    await asyncio.wait([starting])
    interrupted.set()

    hub.send = send_whole
    await start("acme/big")
    assert hub.starts[-1][1] > 0
    assert obtain("acme/big").read_bytes() == whole


@pytest.mark.parametrize("is_revised", [False, True])
def test_a_disk_that_fills_is_named_and_what_arrived_is_kept(hub, monkeypatch, is_revised):
    def fill_disk(url, file, **_):
        file.write(b"GGUF o")
        raise OSError(errno.ENOSPC, "No space left on device")

    files = hub.repositories["acme/big"] = {"big.gguf": b"GGUF old weights"}
    with monkeypatch.context() as patch:
        patch.setattr(download, "http_get", fill_disk)
        with pytest.raises(VagusError, match=r"No space left on device.*make room.*VAGUS_CACHE"):
            obtain("acme/big")
    if is_revised:
        hub.revisions, files["big.gguf"] = ["b" * 40], b"GGUF new weights"
    assert obtain("acme/big").read_bytes() == files["big.gguf"]
    assert [start for _, start in hub.starts] == [0 if is_revised else 6]


def test_a_file_that_is_damaged_on_its_way_is_refused_and_then_fetched_again(hub):
    hub.repositories["acme/big"] = {"big.gguf": b"GGUF weights"}
    hub.send = lambda stream, body: stream.write(body.upper())
    with pytest.raises(VagusError, match=r"big\.gguf of acme/big arrived damaged"):
        obtain("acme/big")
    hub.send = send_whole
    assert obtain("acme/big").read_bytes() == b"GGUF weights"


def test_a_hub_cannot_name_a_file_outside_the_cache(hub):
    hub.repositories["acme/big"] = {"../../big.gguf": b"GGUF"}
    with pytest.raises(ConfigError, match="cannot be a file's name"):
        obtain("acme/big")


@pytest.mark.full
@pytest.mark.parametrize("kept", [0, 200, -500])
async def test_a_damaged_file_in_the_cache_is_named_with_the_cure(babbler, kept):
    path = obtain(str(babbler))
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(VagusError, match=r"damaged or incomplete.*Delete it") as raised:
        await start(babbler)
    assert str(path) in str(raised.value)
