"""Whether a model will fit in memory, asked before it is fetched or loaded."""

import psutil
import xllamacpp

from vagus.errors import VagusError
from vagus.models.embedded.progress import size_text

_WORKING_MEMORY = 1e9  # the default context, and llama.cpp's buffers


def free_on_gpus() -> int:
    gpu = xllamacpp.ggml_backend_dev_type.GGML_BACKEND_DEVICE_TYPE_GPU
    return sum(each["memory_free"] for each in xllamacpp.get_device_info() if each["type"] == gpu)


def require_memory(weights_size: float) -> None:
    needed = weights_size + _WORKING_MEMORY
    available = psutil.virtual_memory().available + free_on_gpus()
    if available < needed:
        raise VagusError(
            f"The model needs about {size_text(needed)} of memory, and {size_text(available)} is "
            "available. Close other programs, or name a smaller or a hosted model with --model."
        )
