import json

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    path = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("VAGUS_CACHE", str(path))
    return path


@pytest.fixture(scope="session")
def babbler(tmp_path_factory):
    """A tiny model's folder. It knows nothing, so whatever sense it makes is the grammar's."""
    return write_model(tmp_path_factory.mktemp("babbler"))


@pytest.fixture
def parrot(tmp_path):
    """Makes the folder of a tiny model with a chat template, whose every reply is `says`."""

    def make(template, says):
        (tmp_path / "chat_template.jinja").write_text(template, encoding="utf-8")
        (tmp_path / "tokenizer_config.json").write_text('{"eos_token": "<|im_end|>"}')
        return write_model(tmp_path, says)

    return make


def write_model(folder, says=None):
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    letters = [chr(code) for code in [*visible, *range(256, 512 - len(visible))]]
    # It has many ways to end a line or a string, so that it soon does.
    pairs = [(letter, end) for letter in "abcdefghijklmnopqrstuvwxyz" for end in '"Ċ']
    words = letters + ["".join(pair) for pair in pairs]
    special = [*filter(None, [says]), "<|im_start|>", "<|im_end|>"]
    size = len(words) + len(special)
    files = {
        "config.json": {
            "model_type": "llama",
            "vocab_size": size,
            "hidden_size": 32,
            "intermediate_size": 32,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "max_position_embeddings": 8192,
            "rms_norm_eps": 1e-5,
            "eos_token_id": size - 1,
        },
        "tokenizer.json": {
            "model": {
                "vocab": {word: number for number, word in enumerate(words)},
                "merges": [" ".join(pair) for pair in pairs],
            },
            "added_tokens": [
                {"id": len(words) + number, "content": text, "special": text != says}
                for number, text in enumerate(special)
            ],
            "pre_tokenizer": {"pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"}]},
        },
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content), encoding="utf-8")

    squares = [f"self_attn.{each}_proj" for each in "qkvo"]
    squares += [f"mlp.{each}_proj" for each in ("gate", "up", "down")]
    shapes = {"embed_tokens": (size, 32), "norm": (32,)}
    shapes |= {f"layers.0.{name}": (32, 32) for name in squares}
    shapes |= {f"layers.0.{name}_layernorm": (32,) for name in ("input", "post_attention")}
    random = np.random.default_rng(1)
    weights = {f"model.{name}": random.normal(0, 0.02, shape) for name, shape in shapes.items()}
    if says:  # it is one token, which follows any other and is followed by the end
        weights = {
            name: np.full(each.shape, float("norm" in name)) for name, each in weights.items()
        }
        inputs, outputs = weights["model.embed_tokens"], np.zeros((size, 32))
        inputs[:, 0] = 1
        inputs[len(words), :2] = 0, 1
        outputs[len(words), 0] = outputs[-1, 1] = 10
        weights["lm_head"] = outputs
    header, data = {}, b""
    for name, values in weights.items():
        start = len(data)
        data += values.astype("<f4").tobytes()
        entry = {"dtype": "F32", "shape": values.shape, "data_offsets": [start, len(data)]}
        header[f"{name}.weight"] = entry
    encoded = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(encoded).to_bytes(8, "little") + encoded + data)
    return folder
