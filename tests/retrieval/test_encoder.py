"""Which revision of a model is taken from the hub, or from the cache."""

import huggingface_hub
import pytest

from vagus.retrieval.embedding import DEFAULT_MODEL, MULTILINGUAL_MODEL
from vagus.retrieval.encoder import find_model, is_downloaded

FILES = ("tokenizer.json", "model.onnx")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VAGUS_CACHE", str(tmp_path))
    return tmp_path / "hub"


def store(name, file, revision, cache_dir):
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
