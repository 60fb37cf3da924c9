"""Reviews tool definitions: reveals hidden characters, and notices or withholds changes."""

import difflib
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from vagus.config.secrets import Secrets
from vagus.protocol.result import Json
from vagus.sources.primitive import Primitive
from vagus.store.definitions import Definition, Definitions

_ALWAYS = (
    "\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u180e\u200b\u200e\u200f"
    "\u2028-\u202e\u2060-\u206f\u3164\ufeff\uffa0\ufff9-\ufffb\U000e0000-\U000e0fff"
)
# Emoji and some scripts need joiners and variation selectors, but not after ASCII or in rows.
_JOINING = "[\u200c\u200d\ufe00-\ufe0f]"
_HIDDEN = re.compile(f"[{_ALWAYS}]+|(?<![^\x00-\x7f]){_JOINING}+(?!\u20e3)|{_JOINING}{{3,}}")
_PROSE = ("description", "title")

MAX_NOTICES = 10  # for one server's listing
NOTICE_LINES = 30  # of one diff; `vagus trust SERVER` shows all of a pinned server's
_MAX_DIFF_LINES = 2000  # longer definitions are shown whole, as comparing takes quadratic time


def visible(text: str) -> str:
    return _HIDDEN.sub(lambda run: "".join(f"<U+{ord(each):04X}>" for each in run[0]), text)


def revealed(value: Any, key: str = "") -> Any:
    """A definition with the hidden characters of its descriptions and titles written out."""
    if isinstance(value, dict):
        return {name: revealed(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [revealed(item) for item in value]
    return visible(value) if key in _PROSE and isinstance(value, str) else value


class PinnedDefinitions:
    def __init__(self, definitions: Definitions, secrets: Secrets) -> None:
        self._mask = secrets.mask  # a server may quote its key in a description
        self._definitions = definitions
        self._accepted: dict[str, set[str]] = {}  # the fingerprints, by pinned server

    def withholds(self, primitive: Primitive) -> bool:
        if not primitive.pinned or primitive.kind != "tool":
            return False
        return primitive.fingerprint not in self._accepted.get(primitive.server, ())

    async def refresh(self) -> None:
        for server in list(self._accepted):
            await self._known(server, pinned=True)

    async def review(self, primitives: Sequence[Primitive]) -> list[str]:
        """Take in one server's tools, and return what the user should be told."""
        server, pinned = primitives[0].server, primitives[0].pinned
        known = await self._known(server, pinned=pinned)
        if pinned:
            novel = [primitive for primitive in primitives if self.withholds(primitive)]
        else:
            novel = [
                primitive
                for primitive in primitives
                if not _same(known.get(primitive.name), primitive)
            ]
            if novel:
                await self._keep(novel, accepted=False)

        notices = [
            f"{primitive.id} has changed, so a remembered approval no longer holds for it:\n"
            + "\n".join(_shortened(self._diff(known[primitive.name], primitive)))
            for primitive in novel
            if primitive.name in known and not _same(known[primitive.name], primitive)
        ]
        notices += [
            f"The description of {primitive.id} has hidden characters. They are shown as <U+...>."
            for primitive in novel
            if revealed(primitive.definition) != primitive.definition
        ]
        if len(notices) > MAX_NOTICES:
            notices[MAX_NOTICES:] = [f'{len(notices) - MAX_NOTICES} more like it for "{server}".']
        if pinned and novel:
            names = ", ".join(_shortened([primitive.name for primitive in novel]))
            notices.append(
                f'Server "{server}" is pinned, and these tools are new or changed: {names}. They '
                f"are withheld until you run `vagus trust {server}`."
            )
        return notices

    async def changes(self, primitives: Sequence[Primitive]) -> list[str]:
        """Each of one server's tools that differs from what a person accepted, as a diff."""
        known = await self._definitions.of(primitives[0].server) if primitives else {}
        shown = []
        for primitive in primitives:
            old = known.get(primitive.name)
            if old is None or not old.accepted:
                shown.append("\n".join([f"{primitive.id} is new:", *self._diff(None, primitive)]))
            elif not _same(old, primitive):
                shown.append(
                    "\n".join([f"{primitive.id} has changed:", *self._diff(old, primitive)])
                )
        return shown

    async def accept(self, primitives: Sequence[Primitive]) -> None:
        if primitives:
            await self._keep(primitives, accepted=True)
            await self.refresh()

    async def _known(self, server: str, *, pinned: bool) -> dict[str, Definition]:
        known = await self._definitions.of(server)
        if pinned:
            self._accepted[server] = {each.fingerprint for each in known.values() if each.accepted}
        return known

    async def _keep(self, primitives: Sequence[Primitive], *, accepted: bool) -> None:
        kept = [
            Definition(o.name, o.fingerprint, self._mask(o.definition), accepted)
            for o in primitives
        ]
        await self._definitions.keep(primitives[0].server, kept)

    def _diff(self, old: Definition | None, new: Primitive) -> list[str]:
        before, after = _lines(old.body) if old else [], _lines(self._mask(new.definition))
        if max(len(before), len(after)) > _MAX_DIFF_LINES:
            return [f"-{line}" for line in before] + [f"+{line}" for line in after]
        lines = list(difflib.unified_diff(before, after, n=2, lineterm=""))[2:]
        return [line for line in lines if not line.startswith("@@")]


def _same(known: Definition | None, primitive: Primitive) -> bool:
    return known is not None and known.fingerprint == primitive.fingerprint


def _lines(definition: Json) -> list[str]:
    text = msgspec.json.format(msgspec.json.encode(definition, order="sorted")).decode()
    return visible(text).split("\n")


def _shortened(items: list[str]) -> list[str]:
    more = len(items) - NOTICE_LINES
    return items if more <= 0 else [*items[:NOTICE_LINES], f"and {more} more"]
