"""Checks that a model will fit in memory, before it is downloaded or loaded."""

import psutil
import xllamacpp

from vagus.errors import VagusError
from vagus.models.embedded.progress import format_size

_WORKING_MEMORY = 1e9  # the default context, and llama.cpp's buffers


def free_gpu_memory() -> int:
    """Return the bytes of free memory on all GPUs together."""
    gpu = xllamacpp.ggml_backend_dev_type.GGML_BACKEND_DEVICE_TYPE_GPU
    return sum(each["memory_free"] for each in xllamacpp.get_device_info() if each["type"] == gpu)


def require_memory(weights_size: float) -> None:
    """Raise `VagusError` unless there is memory for weights of this many bytes."""
    needed = weights_size + _WORKING_MEMORY
    available = psutil.virtual_memory().available + free_gpu_memory()
    if available < needed:
        raise VagusError(
            f"The model needs about {format_size(needed)} of memory, and {format_size(available)} "
            "is available. Close other programs, or name a smaller or a hosted model with --model."
        )
