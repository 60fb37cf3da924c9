"""The messages between Vagus and the model's worker process: one line of JSON each way."""

from typing import Annotated, Literal

from msgspec import Meta, Struct


class EngineSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """`model.settings`, for the embedded model."""

    threads: Annotated[int, Meta(ge=1, le=512)] | None = None  # by default, one for each core
    gpu_layers: Annotated[int, Meta(ge=0, le=1000)] | None = None  # by default, as many as fit
    temperature: Annotated[float, Meta(ge=0)] = 0
    max_tokens: Annotated[int, Meta(ge=1)] = 2048
    tool_format: Literal["auto", "template", "builtin"] = "auto"
    thinking: bool = False  # before each reply, in the template's format, if the model can


class Launch(Struct, frozen=True, kw_only=True):
    """The request that tells a new worker which model to serve, and how."""

    source: str  # a path or a Hugging Face name
    key: str  # the API key that the worker's server requires
    context_tokens: int
    settings: EngineSettings
    log: str  # the file that takes llama.cpp's output
    prefixes: str  # the folder in which llama.cpp saves prompts that it has read


class Serving(Struct, frozen=True, tag=True):
    """The worker's reply when the model is ready."""

    url: str
    fingerprint: str  # of the weights and of the build of llama.cpp


class Failed(Struct, frozen=True, tag=True):
    """The worker's reply when the model cannot be started."""

    message: str
    misnamed: bool = False  # the fault is in the model's name
