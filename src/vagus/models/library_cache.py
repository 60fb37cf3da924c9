"""Keeps what a library has worked out about a model, so that the next launch need not import it."""

import hashlib
import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

import msgspec

from vagus.config.saving import save_text
from vagus.errors import VagusError
from vagus.sandbox.folders import home
from vagus.version import VERSION

Answer = TypeVar("Answer")


async def cached(
    question: object,
    answer_type: type[Answer],
    ask: Callable[[], Awaitable[Answer]],
    *,
    libraries: Sequence[str],
    is_current: Callable[[Answer], bool] = lambda _: True,
) -> Answer:
    """Return the stored answer to a question, or else `ask` and store that.

    An answer is dropped once Vagus or one of the `libraries` has another version.
    """
    digest = hashlib.sha256(json.dumps(question, sort_keys=True).encode()).hexdigest()
    path = home() / "models" / f"{digest[:32]}.json"
    versions = [VERSION, *(each for library in libraries for each in _releases(library))]
    with suppress(OSError, ValueError, TypeError):
        stored_versions, stored = json.loads(path.read_bytes())
        answer = msgspec.convert(stored, answer_type)
        if stored_versions == versions and is_current(answer):
            return answer
    answer = await ask()
    with suppress(VagusError):  # a home that cannot be written only makes launches slower
        save_text(path, json.dumps([versions, msgspec.to_builtins(answer)]), durable=False)
    return answer


def _releases(library: str) -> list[str]:
    """Name a library's installed release, without the slow import of `importlib.metadata`."""
    spec = find_spec(library)
    folder = Path(spec.origin or "").parent.parent if spec else Path()
    return sorted(each.name for each in folder.glob(f"{library}*.dist-info"))
