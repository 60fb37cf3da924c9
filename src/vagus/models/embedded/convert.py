"""Turn a folder of safetensors into one quantised GGUF file, a tensor at a time, without torch."""

import json
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Encoding
from msgspec import Struct
from numpy.typing import NDArray

from vagus.errors import VagusError
from vagus.models.embedded.progress import ProgressBar

_ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "smollm3": gguf.MODEL_ARCH.SMOLLM3,
    "granite": gguf.MODEL_ARCH.GRANITE,
}
_NUMPY_DTYPES = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
# Rounding hurts these most, and all but the embeddings are small.
_KEPT_AT_8_BITS = ("token_embd.weight", "output.weight", "attn_k.weight", "attn_v.weight")
_ROWS_AT_ONCE = 256


class _Tensor(Struct, frozen=True):
    name: str
    file: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape) * np.dtype(_NUMPY_DTYPES[self.dtype]).itemsize

    @property
    def encoding(self) -> Encoding:
        if len(self.shape) == 1 or self.shape[-1] % 32:
            return Encoding.F32
        return Encoding.Q8_0 if self.name.endswith(_KEPT_AT_8_BITS) else Encoding.Q4_0


def read_config(path: Path) -> dict[str, Any]:
    """Read a model's `config.json`, and refuse a model that `convert` would get wrong."""
    config: dict[str, Any] = json.loads(path.read_bytes())
    if _is_dense_granite(config):
        config |= {"model_type": "granite", "intermediate_size": config["shared_intermediate_size"]}
    kind = config.get("model_type")
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if kind not in _ARCHITECTURES or rope.get("rope_type", rope.get("type")) not in (
        None,
        "default",
    ):
        raise VagusError(
            f'Vagus cannot convert this "{kind}" model: it converts SmolLM, Llama and dense '
            "Granite models without RoPE scaling. Name a GGUF file, or a repository that "
            "holds one."
        )
    return config


def convert(folder: Path, target: Path) -> None:
    """Write the model in `folder` to `target` as GGUF, with most weights at 4 bits."""
    config = read_config(folder / "config.json")
    tensors = list(_list_tensors(folder, config))
    writer = gguf.GGUFWriter(target, config["model_type"])
    _write_hyperparameters(writer, config)
    _write_vocabulary(writer, folder, config["vocab_size"])
    for tensor in tensors:
        size = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, tensor.encoding))
        writer.add_tensor_info(
            tensor.name, tensor.shape, np.dtype(np.float32), size, tensor.encoding
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()

    progress = ProgressBar("Converting", sum(tensor.size for tensor in tensors))
    with ThreadPoolExecutor(4) as pool:
        for tensor in tensors:
            weights = _read_weights(tensor, config)
            parts = np.array_split(weights, math.ceil(len(weights) / _ROWS_AT_ONCE))
            quantized = []
            for rows, done in zip(parts, pool.map(partial(_quantize, tensor), parts), strict=True):
                quantized.append(done)
                progress.advance(rows.nbytes)  # one tensor can be a third of a model
            writer.write_tensor_data(np.concatenate(quantized))
    writer.close()


def _is_dense_granite(config: dict[str, Any]) -> bool:
    """Recognize a Granite 4 model that has the hybrid type, but no Mamba layer and no expert."""
    return (
        config.get("model_type") == "granitemoehybrid"
        and set(config.get("layer_types") or ()) == {"attention"}
        and config.get("position_embedding_type") == "rope"
        and not config.get("num_local_experts")
    )


def _unfuse(header: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield a file's tensors, with Granite 4's feed-forward ones as Llama has them."""
    for name, entry in header.items():
        if ".shared_mlp.input_linear." not in name:
            yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), entry
            continue
        (rows, columns), (start, end) = entry["shape"], entry["data_offsets"]
        for part, offset in (("gate", start), ("up", (start + end) // 2)):
            half = entry | {"shape": [rows // 2, columns], "data_offsets": [offset]}
            yield name.replace("shared_mlp.input_linear", f"mlp.{part}_proj"), half


def _list_tensors(folder: Path, config: dict[str, Any]) -> Iterator[_Tensor]:
    names = gguf.TensorNameMap(_ARCHITECTURES[config["model_type"]], config["num_hidden_layers"])
    for file in sorted(folder.glob("model*.safetensors")):
        with file.open("rb") as stream:
            header_size = int.from_bytes(stream.read(8), "little")
            header = json.loads(stream.read(min(header_size, file.stat().st_size)))
        header.pop("__metadata__", None)
        for source_name, entry in _unfuse(header):
            name = names.get_name(source_name, try_suffixes=(".weight", ".bias"))
            if name is None or entry["dtype"] not in _NUMPY_DTYPES:
                raise VagusError(
                    f"{file}: Vagus cannot convert the {entry['dtype']} tensor {source_name}. "
                    "Name a GGUF file, or a repository that holds one."
                )
            offset = 8 + header_size + entry["data_offsets"][0]
            yield _Tensor(name, file, offset, entry["dtype"], tuple(entry["shape"]))


def _read_weights(tensor: _Tensor, config: dict[str, Any]) -> NDArray[Any]:
    weights = np.memmap(tensor.file, _NUMPY_DTYPES[tensor.dtype], "r", tensor.offset, tensor.shape)
    if ".attn_q." not in tensor.name and ".attn_k." not in tensor.name:
        return np.asarray(weights)
    # Transformers rotates the two halves of a head against each other; llama.cpp, neighbours.
    halves = np.asarray(weights).reshape(-1, 2, _head_size(config) // 2, *tensor.shape[1:])
    return halves.swapaxes(1, 2).reshape(tensor.shape)


def _quantize(tensor: _Tensor, rows: NDArray[Any]) -> NDArray[Any]:
    if tensor.dtype == "BF16":  # the upper half of a float32, for which numpy has no type
        rows = (rows.astype(np.uint32) << 16).view(np.float32)
    return gguf.quantize(rows.astype(np.float32, copy=False), tensor.encoding)


def _head_size(config: dict[str, Any]) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _write_hyperparameters(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    heads = config["num_attention_heads"]
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads", heads))
    writer.add_key_length(_head_size(config))
    writer.add_value_length(_head_size(config))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(_head_size(config))
    writer.add_rope_freq_base((config.get("rope_parameters") or config).get("rope_theta", 10000))
    if config["model_type"] == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _write_vocabulary(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    tokens = [f"[PAD{number}]" for number in range(size)]
    kinds = [gguf.TokenType.UNUSED] * size
    for text, number in tokenizer["model"]["vocab"].items():
        tokens[number], kinds[number] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]], kinds[added["id"]] = added["content"], kind
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_pre_tokenizer_name(tokenizer))
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True, n_vocab=size).add_to_gguf(writer, quiet=True)


def _pre_tokenizer_name(tokenizer: dict[str, Any]) -> str:
    """Return llama.cpp's name for the tokenizer's pre-tokenization rule."""
    steps = (tokenizer["pre_tokenizer"] or {}).get("pretokenizers", [])
    if any(r"\p{N}{1,3}" in step.get("pattern", {}).get("Regex", "") for step in steps):
        return "smaug-bpe"  # Llama 3's rule, with no start token implied
    if [step["type"] for step in steps] == ["Digits", "ByteLevel"]:
        return "smollm"
    raise VagusError(
        "Vagus cannot convert this model's tokenizer. "
        "Name a GGUF file, or a repository that holds one."
    )
