"""The process that obtains a model and serves it on loopback, until its stdin closes.

As a separate process, it can be stopped in the middle of a download or a generation, and
llama.cpp's log, signal handlers and crashes stay away from the user's terminal.
"""

import logging
import os
import sys
import threading
from pathlib import Path

import msgspec
import psutil
import xllamacpp

from vagus.errors import ConfigError, VagusError
from vagus.models.embedded import weights
from vagus.models.embedded.ipc import Failed, Launch, Serving
from vagus.models.embedded.memory import free_gpu_memory, require_memory
from vagus.windows import move_stdin_aside


def main() -> None:
    """Read a `Launch` from stdin, start the server, and reply with `Serving` or `Failed`."""
    move_stdin_aside()
    launch = msgspec.json.decode(sys.stdin.buffer.readline(), type=Launch)
    parent_watcher = threading.Thread(target=_exit_with_parent, daemon=True)
    parent_watcher.start()
    logging.disable()
    parent = os.fdopen(os.dup(1), "wb", buffering=0)
    _keep_only_progress_on_stderr(Path(launch.log))
    outcome: Serving | Failed
    try:
        path = weights.obtain(launch.source)
        _check_model_file(path)
        Path(launch.prefixes).mkdir(parents=True, exist_ok=True)
        server = _start_server(path, launch)
        fingerprint = f"{weights.fingerprint(path)}-{xllamacpp.__version__}"
        outcome = Serving(server.listening_address, fingerprint)
    except VagusError as error:
        outcome = Failed(str(error), isinstance(error, ConfigError))
    except Exception as error:  # the libraries' own; the parent has only this line to go by
        log = Path(launch.log).read_text("utf-8", "replace").splitlines()
        cause = next((line for line in log if "error" in line), error)
        outcome = Failed(f"The model {launch.source} could not be started: {cause}")
    parent.write(msgspec.json.encode(outcome) + b"\n")
    parent_watcher.join()


def _exit_with_parent() -> None:
    sys.stdin.buffer.read()
    os._exit(0)


def _keep_only_progress_on_stderr(log: Path) -> None:
    sys.stderr = os.fdopen(os.dup(2), "w", encoding=sys.stderr.encoding, errors="replace")
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)


def _check_model_file(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            if weights.is_cached(path):
                raise _damaged(path)
            raise ConfigError(f"{path} is not a GGUF file. Name a .gguf file or a model's folder.")
    require_memory(path.stat().st_size)


def _start_server(path: Path, launch: Launch) -> xllamacpp.Server:
    try:
        return xllamacpp.Server(_parameters(path, launch))
    except RuntimeError as error:
        if not _is_whole(path):
            raise _damaged(path) from error
        raise


def _is_whole(path: Path) -> bool:
    """Read the file's layout, which is slow. llama.cpp's log comes too late to be asked."""
    import gguf

    try:
        gguf.GGUFReader(path)
    except (ValueError, LookupError) as error:
        return "GGMLQuantizationType" in str(error)  # an encoding newer than this library
    return True


def _damaged(path: Path) -> VagusError:
    is_ours = weights.is_cached(path)
    advice = "Delete it, and Vagus will prepare it again" if is_ours else "Download it again"
    return VagusError(f"The model file {path} is damaged or incomplete. {advice}.")


def _parameters(path: Path, launch: Launch) -> xllamacpp.CommonParams:
    parameters = xllamacpp.CommonParams()
    parameters.model.path = str(path)
    parameters.hostnames = ["127.0.0.1"]
    parameters.api_keys = [launch.key]
    parameters.ui = False
    parameters.verbosity = 1  # errors only
    parameters.warmup = False
    parameters.n_ctx = launch.context_tokens
    parameters.n_batch = 512  # a cancelled request is noticed between batches
    parameters.cache_ram_mib = 512  # for the prompts of runs that take turns
    # Much of a reply is copied from the prompt, and checking a guess is cheaper than generating.
    parameters.speculative.types = [
        xllamacpp.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE
    ]
    parameters.speculative.ngram_simple.size_n = 3
    parameters.speculative.ngram_simple.size_m = 3
    parameters.slot_save_path = launch.prefixes + os.sep
    parameters.cpuparams.n_threads = launch.settings.threads or _usable_cores()
    parameters.cpuparams_batch.n_threads = parameters.cpuparams.n_threads
    if not free_gpu_memory():  # on a CPU it makes each token of a reply slower
        parameters.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    if launch.settings.gpu_layers is not None:
        parameters.n_gpu_layers = launch.settings.gpu_layers
    return parameters


def _usable_cores() -> int:
    cores = psutil.cpu_count(logical=False) or 1
    if sys.platform == "linux":
        return min(cores, len(os.sched_getaffinity(0)))
    return cores


if __name__ == "__main__":
    main()
