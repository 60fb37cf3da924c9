"""Keep the model's reading of a prompt's unchanging start on disk, for the next process.

On a CPU, reading the rules, the examples and the tools takes longer than the task itself. A file
holds its tokens, and llama.cpp uses only the part that matches, so a stale one does no harm.
"""

import hashlib
import os
import secrets
from contextlib import suppress
from pathlib import Path

from vagus.models.embedded.engine import Engine, Refused
from vagus.models.embedded.progress import say
from vagus.models.model import ModelError

_KEPT = 6  # each is about 100 MB for the default model


async def load_prefix(engine: Engine, folder: Path, tokens: list[int]) -> None:
    """Bring the model to the end of `tokens`, from disk as far as possible."""
    model = engine.serving.fingerprint
    file = folder / f"{model}-{hashlib.sha256(str(tokens).encode()).hexdigest()[:16]}.prefix"
    # Failing to restore or to save costs only time: the disk is full, or another process prunes.
    with suppress(Refused, OSError):
        if file.exists():
            await _restore(engine, file)
            file.touch()
            return
        if others := _newest_first(folder, f"{model}-*.prefix"):
            await _restore(engine, others[0])  # it has other tools, but the same examples
    say("The model is reading its instructions and these tools. Later runs skip this.")
    await engine.complete(tokens, lambda _: None, n_predict=1)
    with suppress(Refused, OSError):
        await _save(engine, file)
    with suppress(OSError):
        for old in _newest_first(folder, "*")[_KEPT:]:
            old.unlink()


async def _restore(engine: Engine, file: Path) -> None:
    try:
        await engine.ask("/slots/0?action=restore", filename=file.name)
    except ModelError:
        file.unlink()  # a damaged one can crash llama.cpp, and must not do so twice
        raise


async def _save(engine: Engine, file: Path) -> None:
    unfinished = file.with_name(f"{secrets.token_hex(8)}.incomplete")
    await engine.ask("/slots/0?action=save", filename=unfinished.name)
    with unfinished.open("rb+") as written:
        os.fsync(written.fileno())
    unfinished.replace(file)


def _newest_first(folder: Path, pattern: str) -> list[Path]:
    return sorted(folder.glob(pattern), key=lambda file: -file.stat().st_mtime)
