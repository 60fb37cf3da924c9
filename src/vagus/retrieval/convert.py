"""Converts a BERT model from safetensors to 8-bit ONNX, for hubs that offer no ONNX weights."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from vagus.sandbox import folders

_FORMAT = 1
_RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's own operators
_MAX_WEIGHT = 63  # seven bits, as sums of eight-bit products overflow on processors without VNNI
_ROWS_AT_ONCE = 8192


def converted(weights: Path, config: Path) -> Path:
    """Return the ONNX file for a model's safetensors, making it the first time."""
    status = weights.stat()
    source = f"{weights.resolve()} {status.st_size} {status.st_mtime_ns}"
    name = hashlib.sha256(source.encode(errors="replace")).hexdigest()[:16]
    target = folders.cache() / f"encoders-{_FORMAT}" / f"{name}.onnx"
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            partial = target.with_suffix(".partial")
            partial.write_bytes(_convert(weights, json.loads(config.read_bytes())))
            partial.replace(target)
    return target


def _convert(weights: Path, config: dict[str, Any]) -> bytes:
    from safetensors import safe_open

    if (
        config.get("architectures") != ["BertModel"]
        or config.get("hidden_act") != "gelu"
        or config.get("position_embedding_type", "absolute") != "absolute"
    ):
        raise ValueError("only a plain BertModel can be converted")
    with safe_open(weights, "numpy") as tensors:
        graph = _BertGraph(tensors, config)
        state = graph.embeddings()
        for number in range(config["num_hidden_layers"]):
            state = graph.layer(state, f"encoder.layer.{number}")
        return graph.serialize(state)


class _BertGraph:
    """Builds the graph for one text with no padding. Each method returns its output's name."""

    def __init__(self, tensors: Any, config: dict[str, Any]) -> None:
        from onnx import ModelProto

        self._tensors = tensors
        self._config = config
        self._model = ModelProto(ir_version=8)
        self._graph = self._model.graph

    def embeddings(self) -> str:
        table = self._tensors.get_slice("embeddings.word_embeddings.weight")
        count = table.get_shape()[0]
        parts = [
            _quantize(table[start : min(start + _ROWS_AT_ONCE, count)], 127)
            for start in range(0, count, _ROWS_AT_ONCE)
        ]
        rows, scales = (
            self._node("Gather", self._constant(np.concatenate(each)), "input_ids")
            for each in zip(*parts, strict=True)
        )
        words = self._node("Mul", self._node("Cast", rows, to=1), scales)
        positions = self._node(
            "Slice",
            self._constant(
                self._tensor("embeddings.position_embeddings.weight")
                + self._tensor("embeddings.token_type_embeddings.weight")[0]
            ),
            self._constant(np.zeros(1, np.int64)),
            self._node("Shape", "input_ids", start=1),
        )
        return self._add_and_normalize(words, positions, "embeddings")

    def layer(self, state: str, name: str) -> str:
        attended = self._node(
            "MultiHeadAttention",
            *(self._linear(state, f"{name}.attention.self.{n}") for n in ("query", "key", "value")),
            domain=_RUNTIME,
            num_heads=self._config["num_attention_heads"],
        )
        attended = self._linear(attended, f"{name}.attention.output.dense")
        state = self._add_and_normalize(state, attended, f"{name}.attention.output")
        wide = self._node(
            "Gelu", self._linear(state, f"{name}.intermediate.dense"), domain=_RUNTIME
        )
        narrow = self._linear(wide, f"{name}.output.dense")
        return self._add_and_normalize(state, narrow, f"{name}.output")

    def serialize(self, output: str) -> bytes:
        from onnx import TensorProto, helper

        describe = helper.make_tensor_value_info
        self._graph.name = "bert"
        self._graph.input.append(describe("input_ids", TensorProto.INT64, [1, "tokens"]))
        self._graph.output.append(describe(output, TensorProto.FLOAT, None))
        self._model.opset_import.extend(map(helper.make_opsetid, ["", _RUNTIME], [17, 1]))
        return bytes(self._model.SerializeToString())

    def _linear(self, state: str, name: str) -> str:
        rows, scales = _quantize(self._tensor(f"{name}.weight"), _MAX_WEIGHT)
        return self._node(
            "DynamicQuantizeMatMul",
            state,
            self._constant(rows.T),
            self._constant(scales.ravel()),
            "",  # no zero point
            self._constant(self._tensor(f"{name}.bias")),
            domain=_RUNTIME,
        )

    def _add_and_normalize(self, first: str, second: str, name: str) -> str:
        return self._node(
            "LayerNormalization",
            self._node("Add", first, second),
            self._constant(self._tensor(f"{name}.LayerNorm.weight")),
            self._constant(self._tensor(f"{name}.LayerNorm.bias")),
            epsilon=self._config["layer_norm_eps"],
        )

    def _tensor(self, name: str) -> NDArray[np.float32]:
        return np.asarray(self._tensors.get_tensor(name), dtype=np.float32)

    def _constant(self, array: NDArray[Any]) -> str:
        from onnx.numpy_helper import from_array

        name = f"constant{len(self._graph.initializer)}"
        self._graph.initializer.append(from_array(array, name))
        return name

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        from onnx.helper import make_node

        name = f"node{len(self._graph.node)}"
        self._graph.node.append(make_node(operator, inputs, [name], **attributes))
        return name


def _quantize(rows: NDArray[Any], limit: int) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return each row as integers up to `limit`, and the scales that restore the rows."""
    scales = np.maximum(np.abs(rows).max(axis=1, keepdims=True).astype(np.float32), 1e-9) / limit
    return np.rint(rows / scales).astype(np.int8), scales
