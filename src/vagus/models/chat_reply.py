"""A Chat Completions reply, put together from its chunks."""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from vagus.events import Usage
from vagus.models.loose_json import well_formed
from vagus.models.provider import (
    Completion,
    FailureCause,
    ProviderFailure,
    RawCall,
    broken_off,
    filtered,
    refusal,
)
from vagus.models.stream_filters import ThinkingFilter
from vagus.protocol.result import Json

_REASONING_TEXTS = ("reasoning_content", "reasoning")
_CALL_FIELDS = ("index", "id", "type", "function")
_MISSHAPEN = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
_IMPLAUSIBLE = 10**10  # as the tokens or the dollars of one request
_BREAKS = ("error", "insufficient_system_resource")


class CallPlaces:
    """Which call a streamed piece belongs to. Some servers give every call the index 0, or none."""

    def __init__(self) -> None:
        self._heads: list[tuple[str | None, str | None]] = []  # the id and name at each place
        self._latest: dict[int | None, int] = {}  # by index
        self._by_id: dict[tuple[int | None, str], int] = {}

    def place(self, index: int | None, call_id: str | None, name: str | None) -> int:
        place = self._by_id.get((index, call_id or ""), self._latest.get(index))
        open_id, open_name = (None, None) if place is None else self._heads[place]
        # A second name opens another call, unless the ids show that it is the same one.
        is_same = open_id and (call_id or open_id) == open_id
        if place is None or (name and open_name and not is_same):
            place, open_id, open_name = len(self._heads), None, None
            self._heads.append((None, None))
        self._heads[place] = open_id or call_id, open_name or name
        self._latest[index] = place
        if call_id and name:
            self._by_id[index, call_id] = place
        return place


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)  # such as Gemini's thought signature


class ChatReply:
    def __init__(self, on_text: Callable[[str], None]) -> None:
        self.is_empty = True
        self._text = ThinkingFilter(on_text)
        self._reasoning: defaultdict[str, list[str]] = defaultdict(list)
        self._extra: Json = {}
        self._places = CallPlaces()
        self._calls: defaultdict[int, _Call] = defaultdict(_Call)
        self._usage = Usage(requests=1)
        self._finish_reason = ""

    def add(self, chunk: bytes) -> None:
        self._add(
            chunk,
            ProviderFailure(FailureCause.PASSING, "its stream holds something that is not a reply"),
        )

    def add_whole(self, body: bytes) -> None:
        failure = ProviderFailure(FailureCause.NAME, "the answer is not a Chat Completions reply")
        self._add(body, failure)
        if self.is_empty:
            raise failure
        self.end()

    def end(self) -> None:
        self._finish_reason = self._finish_reason or "stop"

    def completion(self) -> Completion:
        if self.is_empty or not self._finish_reason or self._finish_reason in _BREAKS:
            raise broken_off()
        if self._finish_reason == "content_filter":
            raise filtered()
        thought, text = self._text.finish()
        calls = self._calls.values()
        reasoning = {key: "".join(pieces) for key, pieces in self._reasoning.items()}
        opaque = {
            "thought": thought,
            "message": reasoning | self._extra,
            "calls": [call.extra for call in calls] if any(call.extra for call in calls) else [],
        }
        kept = json.dumps({key: each for key, each in opaque.items() if each}, ensure_ascii=False)
        return Completion(
            text=text,
            calls=tuple(RawCall(call.name, "".join(call.arguments), call.id) for call in calls),
            usage=self._usage,
            cut=self._finish_reason == "length",
            opaque=json.loads(well_formed(kept)),
        )

    def _add(self, data: bytes, if_misshapen: ProviderFailure) -> None:
        try:
            chunk = json.loads(data.decode(errors="replace"))
            if error := chunk.get("error"):
                code = error.get("code") if isinstance(error, dict) else None
                raise refusal(code if isinstance(code, int) and code < 600 else 500, chunk, {})
            if usage := chunk.get("usage"):
                self._usage = _usage(usage)
            for choice in (chunk.get("choices") or [])[:1]:
                self.is_empty = False
                self._finish_reason = choice.get("finish_reason") or self._finish_reason
                self._add_delta(choice.get("delta") or choice.get("message") or {})
        except _MISSHAPEN as error:
            raise if_misshapen from error

    def _add_delta(self, delta: Json) -> None:
        content = delta.get("content") or delta.get("refusal") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        self._text.add(content)
        for key in _REASONING_TEXTS:
            if isinstance(delta.get(key), str):
                self._reasoning[key].append(delta[key])
        for detail in delta.get("reasoning_details") or ():
            _add_detail(self._extra.setdefault("reasoning_details", []), detail)
        if extra := delta.get("extra_content"):
            self._extra["extra_content"] = extra
        for piece in delta.get("tool_calls") or ():
            self._add_call_piece(piece)

    def _add_call_piece(self, piece: Json) -> None:
        function = piece.get("function") or {}
        name, arguments = function.get("name"), function.get("arguments") or ""
        call = self._calls[self._places.place(piece.get("index"), piece.get("id"), name)]
        call.id = call.id or str(piece.get("id") or "")
        call.name += "" if name == call.name else str(name or "")  # repeated, or in pieces
        call.arguments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
        call.extra |= {key: each for key, each in piece.items() if key not in _CALL_FIELDS and each}


def _add_detail(details: list[Json], detail: Json) -> None:
    """OpenRouter streams one signed block of reasoning as many, and wants it back as one."""
    last = details[-1] if details else {}
    is_same_block = all(last.get(key) == detail.get(key) for key in ("type", "index"))
    if detail.get("type") == "reasoning.text" and is_same_block:
        text = (last.get("text") or "") + (detail.get("text") or "")
        last |= {key: each for key, each in detail.items() if each} | {"text": text}
    else:
        details.append(detail)


def _usage(usage: Json) -> Usage:
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    cost = usage.get("cost")
    return Usage(
        input_tokens=_count(usage.get("prompt_tokens")),
        output_tokens=_count(usage.get("completion_tokens")),
        cached_tokens=_count(cached or usage.get("prompt_cache_hit_tokens")),
        requests=1,
        cost=float(cost) if isinstance(cost, int | float) and 0 <= cost < _IMPLAUSIBLE else None,
    )


def _count(stated: Any) -> int:
    """One that cannot be true, such as -1 for "unknown", must not eat into a run's budget."""
    count = int(stated or 0)
    return count if 0 <= count < _IMPLAUSIBLE else 0
