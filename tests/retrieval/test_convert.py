import json
import math

import numpy as np
import pytest
from safetensors.numpy import save_file

from vagus.retrieval.encoder import ModelUnavailable, find_model

WIDTH, HEADS = 16, 2
CONFIG = {
    "architectures": ["BertModel"],
    "hidden_act": "gelu",
    "num_hidden_layers": 1,
    "num_attention_heads": HEADS,
    "layer_norm_eps": 1e-12,
}
LAYER = "encoder.layer.0"
LINEAR = ["attention.self.query", "attention.self.key", "attention.self.value"]
LINEAR += ["attention.output.dense", "intermediate.dense", "output.dense"]


@pytest.fixture
def weights(tmp_path, monkeypatch):
    monkeypatch.setenv("VAGUS_CACHE", str(tmp_path / "cache"))
    shapes = {
        f"embeddings.{name}_embeddings.weight": (9, WIDTH)
        for name in ("word", "position", "token_type")
    }
    for name in LINEAR:
        shapes |= {f"{LAYER}.{name}.weight": (WIDTH, WIDTH), f"{LAYER}.{name}.bias": (WIDTH,)}
    for name in ("embeddings", f"{LAYER}.attention.output", f"{LAYER}.output"):
        shapes |= {f"{name}.LayerNorm.{part}": (WIDTH,) for part in ("weight", "bias")}
    random = np.random.default_rng(0)
    tensors = {name: random.normal(0, 0.5, shape).astype("f4") for name, shape in shapes.items()}
    save_file(tensors, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    (tmp_path / "tokenizer.json").touch()
    return tensors


def bert(weights, ids):
    def linear(x, name):
        return x @ weights[f"{LAYER}.{name}.weight"].T + weights[f"{LAYER}.{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    word, position, kind = list(weights.values())[:3]
    x = norm(word[ids] + position[: len(ids)] + kind[0], "embeddings")
    heads = []
    for q, k, v in zip(*(np.hsplit(linear(x, name), HEADS) for name in LINEAR[:3]), strict=True):
        attention = np.exp(q @ k.T / math.sqrt(WIDTH / HEADS))
        heads.append(attention / attention.sum(1, keepdims=True) @ v)
    x = norm(x + linear(np.hstack(heads), LINEAR[3]), f"{LAYER}.attention.output")
    wide = linear(x, LINEAR[4])
    wide = wide * (1 + np.vectorize(math.erf)(wide / math.sqrt(2))) / 2
    return norm(x + linear(wide, LINEAR[5]), f"{LAYER}.output")


def test_safetensors_are_converted_once_to_a_model_that_computes_the_same(tmp_path, weights):
    import onnxruntime

    converted = find_model(str(tmp_path)).weights
    [[output]] = onnxruntime.InferenceSession(converted).run(None, {"input_ids": [[3, 8, 1]]})
    assert np.allclose(output, bert(weights, [3, 8, 1]), atol=0.05)
    made = converted.stat().st_mtime_ns
    assert find_model(str(tmp_path)).weights.stat().st_mtime_ns == made


def test_another_architecture_is_refused(tmp_path, weights):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG | {"architectures": ["MPNetModel"]}))
    with pytest.raises(ModelUnavailable, match="only a plain BertModel"):
        find_model(str(tmp_path))
