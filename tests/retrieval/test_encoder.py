"""Which revision of a model is taken from the hub, or from the cache."""

import threading

import huggingface_hub
import pytest

from vagus.retrieval.embedding import DEFAULT_MODEL, MULTILINGUAL_MODEL
from vagus.retrieval.encoder import ModelUnavailable, find_model, is_downloaded
from vagus.retrieval.loading import BackgroundLoader

FILES = ("tokenizer.json", "model.onnx")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VAGUS_CACHE", str(tmp_path))
    return tmp_path / "hub"


def store(name, file, revision, cache_dir, tqdm_class=None):
    path = cache_dir / f"models--{name.replace('/', '--')}" / "snapshots" / revision / file
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    return path


@pytest.mark.parametrize("name", [DEFAULT_MODEL, MULTILINGUAL_MODEL])
def test_a_default_model_is_fetched_at_one_commit_and_then_found_in_the_cache(name, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda *_, **__: FILES)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", store)
    fetched = find_model(name)
    assert len(fetched.weights.parent.name) == 40

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    assert is_downloaded(name)
    assert find_model(name) == fetched


def test_another_revision_that_an_earlier_release_fetched_is_kept(cache, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", None)
    *_, weights = (store(DEFAULT_MODEL, file, "a" * 40, cache) for file in FILES)
    (weights.parents[2] / "refs").mkdir()
    (weights.parents[2] / "refs" / "main").write_text("a" * 40)
    assert find_model(DEFAULT_MODEL).weights == weights


def test_whoever_waits_for_a_download_is_told_how_far_it_is(monkeypatch):
    told = threading.Event()

    def slowly(*arguments, tqdm_class, **options):
        with tqdm_class(total=470_000_000, initial=100_000_000, unit="B") as bar:
            bar.update(20_000_000)
            assert told.wait(30)
        return store(*arguments, **options)

    def on_status(status):
        if status == "Downloading model (120 of 470 MB)":
            with pytest.raises(ModelUnavailable, match="120 of 470 MB"):
                loader.get(0)
            told.set()

    monkeypatch.setattr("vagus.retrieval.loading._REPORT_SECONDS", 0.01)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda *_, **__: FILES)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", slowly)
    loader = BackgroundLoader("some/model", lambda files: files.weights.name)
    assert loader.get(None, on_status) == "model.onnx"
