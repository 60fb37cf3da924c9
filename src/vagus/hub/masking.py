"""Masks the secrets in results, and keeps those masks out of later calls.

A caller that was shown `[secret]` may hand it back. Passed on as it is, it would corrupt a file or
a mail. Turned back wherever it stands, it would let the caller send a secret anywhere. So a mask is
turned back only in the file and place that it came from, and any other call with one is refused.
"""

import re
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from vagus.config.secrets import MASK, Secrets
from vagus.config.servers import Builtin, ServerConfig
from vagus.protocol.arguments import InvalidArguments
from vagus.protocol.result import Json, Result
from vagus.sandbox.roots import PathRefused, Roots, real
from vagus.sources.primitive import Primitive

MAX_FILE_BYTES = 8 << 20  # of a file whose masks are turned back
MAX_CONTEXT_CHARACTERS = 1000  # before a mask, by which its place is known

_MASK_BYTES = MASK.encode()
# What the protocol itself reads in a result, and base64, which a chance match would corrupt.
_VERBATIM = frozenset(
    {"type", "role", "mimeType", "method", "resultType", "requestState", "taskId", "data", "blob"}
)
_FREE_FORM = frozenset({"structuredContent", "_meta"})
_REFUSAL = (
    f"The call was not made, as it holds {MASK}, which stands for a secret that is hidden from "
    "you. A secret can stay where it is when you edit its file, if its line begins as before. It "
    "cannot be copied or sent anywhere else. Leave it out, or ask the user to fill it in."
)


class _Place(NamedTuple):
    """Where a mask stands in a masked text."""

    start: str  # of its line, up to the mask
    above: list[str]  # the lines before that, nearest first


def mask_result(result: Result, secrets: Secrets) -> Result:
    """Return a result with its secrets masked. One that has none is seldom even decoded."""
    if not secrets.may_be_in(result.raw):
        return result
    masked = _mask_values(original := result.json(), secrets)
    return result if masked == original else replace(result, raw=msgspec.json.encode(masked))


def _mask_values(value: Any, secrets: Secrets, key: str = "") -> Any:
    if key in _VERBATIM and isinstance(value, str):
        return value
    if isinstance(value, dict) and key not in _FREE_FORM:
        return {name: _mask_values(each, secrets, name) for name, each in value.items()}
    if isinstance(value, list) and key not in _FREE_FORM:
        return [_mask_values(each, secrets) for each in value]
    return secrets.mask(value)


def holds_mask(value: object) -> bool:
    """Tell whether a JSON value has a mask anywhere in it."""
    try:
        return msgspec.json.encode(value).find(_MASK_BYTES) >= 0  # quicker than `in`
    except (TypeError, UnicodeEncodeError):  # a Python caller's own objects
        return MASK in repr(value)


def restore_masks(
    server: ServerConfig, primitive: Primitive, arguments: Json, secrets: Secrets
) -> Json:
    """Return the arguments of a write to a file, with each mask turned back into what stands there.

    Raises InvalidArguments for any other call, and for a mask that is not in its own place.
    """
    endpoint = server.endpoint
    restored: Json = {}
    if isinstance(endpoint, Builtin) and endpoint.name == "files":
        if primitive.name == "write_file":
            original = _read(endpoint, arguments["path"])
            restored["content"] = _restore(arguments["content"], original, secrets)
        elif primitive.name == "edit_file":
            original = _find(arguments["old_text"], _read(endpoint, arguments["path"]), secrets)
            restored["old_text"] = original
            restored["new_text"] = _restore(arguments["new_text"], original, secrets)
    if not restored or holds_mask([each for key, each in arguments.items() if key not in restored]):
        raise InvalidArguments(_REFUSAL)
    return arguments | restored


def _read(files: Builtin, path: str) -> str:
    """Return the text of a file as the `files` server finds it, or "" if there is none."""
    try:
        roots = Roots.at(real(root, Path(files.cwd)) for root in files.options.get("roots", ["."]))
        target = roots.check(path, consented=True)  # the server itself asks for the consent
        if target.is_file() and target.stat().st_size <= MAX_FILE_BYTES:
            return target.read_bytes().decode("utf-8-sig", errors="replace")
    except (PathRefused, OSError):
        pass
    return ""


def _hidden(secrets: Secrets) -> str:
    """Return a pattern for whatever is shown as a mask: a secret, or the mask's own text."""
    return "|".join(map(re.escape, (*secrets, MASK)))


def _find(masked: str, text: str, secrets: Secrets) -> str:
    """Return the passage of `text` that reads as `masked` once its secrets are masked."""
    parts = ("\r?\n".join(map(re.escape, re.split("\r?\n", part))) for part in masked.split(MASK))
    found = set(re.findall(f"(?:{_hidden(secrets)})".join(parts), text))
    if len(found) > 1:
        raise InvalidArguments("old_text is in the file several times. Include more around it.")
    if not found:
        raise InvalidArguments(f"old_text is not in the file. {_REFUSAL}")
    return str(found.pop())


def _restore(edited: str, original: str, secrets: Secrets) -> str:
    """Give each mask in `edited` the value that has the same place in `original`, once at most."""
    hidden = re.compile(_hidden(secrets))
    unused: dict[str, list[tuple[_Place, str]]] = {}
    places = _places(hidden.sub(MASK, original))
    for place, value in zip(places, hidden.findall(original), strict=True):
        unused.setdefault(place.start, []).append((place, value))
    ambiguous = {start for start, each in unused.items() if len({v for _, v in each}) > 1}

    first, *rest = edited.split(MASK)
    pieces = [first]
    for place, after in zip(_places(edited), rest, strict=True):
        candidates = unused.get(place.start)
        if not candidates:
            raise InvalidArguments(_REFUSAL)
        position = _by_lines_above(place, candidates) if place.start in ambiguous else -1
        pieces += [candidates.pop(position)[1], after]
    return "".join(pieces)


def _by_lines_above(place: _Place, candidates: list[tuple[_Place, str]]) -> int:
    """Choose among lines that begin alike, such as two `password:`, by the lines above them."""

    def lines_in_common(other: _Place) -> int:
        pairs = zip(place.above, other.above, strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

    scores = [lines_in_common(other) for other, _ in candidates]
    best = max(scores)
    values = {value for (_, value), score in zip(candidates, scores, strict=True) if score == best}
    if len(values) > 1 or (best == 0 and place.above):
        raise InvalidArguments(
            f"It is unclear which secret is meant. Edit less at once. {_REFUSAL}"
        )
    return scores.index(best)


def _places(masked: str) -> list[_Place]:
    places = []
    for mask in re.finditer(re.escape(MASK), masked):
        before = masked[max(0, mask.start() - MAX_CONTEXT_CHARACTERS) : mask.start()]
        start, *above = (line.strip() for line in reversed(before.split("\n")))
        places.append(_Place(start, above))
    return places
