"""A BERT-like ONNX model with its tokenizer, and the reranker that is built on one."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vagus.extras import missing_library
from vagus.retrieval.convert import converted
from vagus.sandbox import folders

Vector: TypeAlias = NDArray[np.float32]
DownloadCallback: TypeAlias = Callable[[int, int], None]
"""Receives how many bytes of a file have arrived, and its size."""

# The 8-bit weights come first: they are a quarter of the size and nearly twice as fast.
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_SAFETENSORS = "model.safetensors"
_TOKENIZER = "tokenizer.json"
# The revisions that were measured, of the models that Vagus chooses or recommends.
_REVISIONS = {
    "Xenova/all-MiniLM-L6-v2": "751bff37182d3f1213fa05d7196b954e230abad9",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": (
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
    ),
    "cross-encoder/ms-marco-MiniLM-L6-v2": "233902d25c440f23af6f7d6e94d2946bac0bee0a",
}
_HUB_SECONDS = 4
_MAX_CHARACTERS_PER_TOKEN = 16
_COMMON_CHINESE = "检索这份报告里关于排放量的数据"  # a multilingual tokenizer can spell this

MIN_READABLE_SHARE = 0.5  # of a text, for a model's output on it to be used
_RERANKER_MAX_TOKENS = 512


class ModelUnavailable(Exception):
    """A model cannot be loaded, or has stopped answering. The message says why."""


@dataclass(frozen=True)
class ModelFiles:
    """The paths of a model's ONNX weights and its tokenizer."""

    weights: Path
    tokenizer: Path


def find_model(name: str, on_download: DownloadCallback = lambda done, size: None) -> ModelFiles:
    """Return the files of the model in the folder `name`, or else of that Hugging Face model.

    A model from the hub is downloaded only once, and safetensors are converted only once.
    """
    if problem := missing_library("onnxruntime"):
        raise ModelUnavailable(problem)
    folder = Path(name).expanduser()
    if not folder.is_dir():
        cached = (_assemble(name, partial(_find_cached, name, each)) for each in _revisions(name))
        return next(filter(None, cached), None) or _download(name, on_download)
    if files := _assemble(name, lambda file: folder / file if (folder / file).is_file() else None):
        return files
    raise ModelUnavailable(
        f"the folder {name} needs a {_TOKENIZER}, and a model.onnx or a {_SAFETENSORS}"
    )


def is_downloaded(name: str) -> bool:
    """Return whether a model has been fetched from the hub before."""
    return any(_find_cached(name, revision, _TOKENIZER) for revision in _revisions(name))


def _revisions(name: str) -> list[str]:
    """Return the revision to download, and then any other that serves if it is in the cache."""
    return [_REVISIONS[name], "main"] if name in _REVISIONS else ["main"]


def _assemble(name: str, look_up: Callable[[str], Path | None]) -> ModelFiles | None:
    if not (tokenizer := look_up(_TOKENIZER)):
        return None
    if weights := next(filter(None, map(look_up, _WEIGHTS)), None):
        return ModelFiles(weights, tokenizer)
    if not ((config := look_up("config.json")) and (weights := look_up(_SAFETENSORS))):
        return None
    try:
        return ModelFiles(converted(weights, config), tokenizer)
    except Exception as error:  # safetensors and onnx have errors of their own
        raise ModelUnavailable(f"{name} could not be converted to ONNX ({error})") from error


def _find_cached(name: str, revision: str, file: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        found = try_to_load_from_cache(
            name, file, cache_dir=folders.cache() / "hub", revision=revision
        )
    except ValueError as error:
        raise ModelUnavailable(f"{name} is neither a folder nor a hub model") from error
    return Path(found) if isinstance(found, str) else None


def _download(name: str, on_download: DownloadCallback) -> ModelFiles:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, list_repo_files
    from tqdm import tqdm

    revision = _revisions(name)[0]

    class Reporter(tqdm):  # type: ignore[misc]
        def __init__(self, total: int | None = None, initial: int = 0, **_: Any) -> None:
            super().__init__(total=total, initial=initial, disable=True)

        def update(self, n: float | None = 1) -> None:
            self.n += int(n or 0)
            on_download(self.n, self.total or self.n)

    def fetch(file: str) -> Path | None:
        if file not in offered:
            return None
        cache = folders.cache() / "hub"
        return Path(
            hf_hub_download(name, file, revision=revision, cache_dir=cache, tqdm_class=Reporter)
        )

    try:
        # A download retries for half a minute when offline. This one request does not.
        get_hf_file_metadata(hf_hub_url(name, _TOKENIZER, revision=revision), timeout=_HUB_SECONDS)
        offered = list_repo_files(name, revision=revision)
        if files := _assemble(name, fetch):
            return files
    except ModelUnavailable:
        raise
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ModelUnavailable(f"{name} could not be downloaded ({reason})") from error
    raise ModelUnavailable(f"{name} has neither ONNX weights nor safetensors on the hub")


class Encoder:
    """An ONNX model with its tokenizer.

    It runs one text at a time: on a CPU, batches are no faster and their padding is waste.
    """

    def __init__(self, files: ModelFiles, max_tokens: int) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS") or 0)
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            tokenizer = Tokenizer.from_file(files.tokenizer)
            tokenizer.padding = None
            tokenizer.truncation = Truncation(max_length=max_tokens)
            self._tokenizer = tokenizer.compile()
            self._session = onnxruntime.InferenceSession(
                files.weights, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # onnxruntime's errors share no other base
            raise ModelUnavailable(f"{files.weights} could not be loaded ({error})") from error
        self._inputs = [entry.name for entry in self._session.get_inputs()]
        self._max_characters = max_tokens * _MAX_CHARACTERS_PER_TOKEN
        spelled = self._tokenizer.decode(self._tokenizer.encode(_COMMON_CHINESE))
        self._is_multilingual = "".join(spelled.split()) == _COMMON_CHINESE

    def run(self, *texts: str) -> Vector:
        """Return the model's first output for a text, or for a pair of texts."""
        parts = [text[: self._max_characters].encode(errors="replace").decode() for text in texts]
        encoding = self._tokenizer.encode(parts if len(parts) > 1 else parts[0])
        tensors = {
            "input_ids": encoding.ids,
            "attention_mask": encoding.attention_mask,
            "token_type_ids": encoding.type_ids,
        }
        feed = {name: np.array([tensors[name]], dtype=np.int64) for name in self._inputs}
        return np.asarray(self._session.run(None, feed)[0][0], dtype=np.float32)

    def readable_share(self, text: str) -> float:
        """Return the share of the text that the model can read: only Latin, for an English one."""
        if self._is_multilingual:
            return 1
        # A character of another script takes two or three bytes, and says that much more.
        letters = "".join(filter(str.isalpha, text))
        latin = len(letters.encode("ascii", errors="ignore"))
        return latin / len(letters.encode()) if letters else 0


class Reranker:
    """A cross-encoder, which scores how well a passage answers a query."""

    def __init__(self, files: ModelFiles) -> None:
        self._encoder = Encoder(files, _RERANKER_MAX_TOKENS)

    def reads(self, text: str) -> bool:
        """Return whether the text is in a language that the model knows."""
        return self._encoder.readable_share(text) >= MIN_READABLE_SHARE

    def relevance(self, query: str, passage: str) -> float:
        """Return the model's logit for the pair. Higher is better."""
        return float(np.ravel(self._encoder.run(query, passage))[-1])
