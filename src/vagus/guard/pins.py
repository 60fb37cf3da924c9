"""Notices when a tool's definition changes, and withholds a pinned server's until it is trusted."""

import difflib
from collections.abc import Sequence

import msgspec

from vagus.config.secrets import Secrets
from vagus.guard.hidden import revealed, visible
from vagus.protocol.result import Json
from vagus.sources.offer import Offer
from vagus.store.definitions import Definition, Definitions

MAX_NOTICES = 10  # for one server's listing
NOTICE_LINES = 30  # of one diff; `vagus trust SERVER` shows all of a pinned server's
_MAX_DIFF_LINES = 2000  # longer definitions are shown whole, as comparing takes quadratic time


class Pins:
    def __init__(self, definitions: Definitions, secrets: Secrets) -> None:
        self._mask = secrets.mask  # a server may quote its key in a description
        self._definitions = definitions
        self._accepted: dict[str, set[str]] = {}  # the fingerprints, by pinned server

    def withholds(self, offer: Offer) -> bool:
        if not offer.pinned or offer.kind != "tool":
            return False
        return offer.fingerprint not in self._accepted.get(offer.server, ())

    async def refresh(self) -> None:
        for server in list(self._accepted):
            await self._known(server, pinned=True)

    async def review(self, offers: Sequence[Offer]) -> list[str]:
        """Take in one server's tools, and return what the user should be told."""
        server, pinned = offers[0].server, offers[0].pinned
        known = await self._known(server, pinned=pinned)
        if pinned:
            novel = [offer for offer in offers if self.withholds(offer)]
        else:
            novel = [offer for offer in offers if not _same(known.get(offer.name), offer)]
            if novel:
                await self._keep(novel, accepted=False)

        notices = [
            f"{offer.id} has changed, so a remembered approval no longer holds for it:\n"
            + "\n".join(_shortened(self._diff(known[offer.name], offer)))
            for offer in novel
            if offer.name in known and not _same(known[offer.name], offer)
        ]
        notices += [
            f"The description of {offer.id} has hidden characters. They are shown as <U+...>."
            for offer in novel
            if revealed(offer.definition) != offer.definition
        ]
        if len(notices) > MAX_NOTICES:
            notices[MAX_NOTICES:] = [f'{len(notices) - MAX_NOTICES} more like it for "{server}".']
        if pinned and novel:
            names = ", ".join(_shortened([offer.name for offer in novel]))
            notices.append(
                f'Server "{server}" is pinned, and these tools are new or changed: {names}. They '
                f"are withheld until you run `vagus trust {server}`."
            )
        return notices

    async def changes(self, offers: Sequence[Offer]) -> list[str]:
        """Each of one server's tools that differs from what a person accepted, as a diff."""
        known = await self._definitions.of(offers[0].server) if offers else {}
        shown = []
        for offer in offers:
            old = known.get(offer.name)
            if old is None or not old.accepted:
                shown.append("\n".join([f"{offer.id} is new:", *self._diff(None, offer)]))
            elif not _same(old, offer):
                shown.append("\n".join([f"{offer.id} has changed:", *self._diff(old, offer)]))
        return shown

    async def accept(self, offers: Sequence[Offer]) -> None:
        if offers:
            await self._keep(offers, accepted=True)
            await self.refresh()

    async def _known(self, server: str, *, pinned: bool) -> dict[str, Definition]:
        known = await self._definitions.of(server)
        if pinned:
            self._accepted[server] = {each.fingerprint for each in known.values() if each.accepted}
        return known

    async def _keep(self, offers: Sequence[Offer], *, accepted: bool) -> None:
        kept = [
            Definition(o.name, o.fingerprint, self._mask(o.definition), accepted) for o in offers
        ]
        await self._definitions.keep(offers[0].server, kept)

    def _diff(self, old: Definition | None, new: Offer) -> list[str]:
        before, after = _lines(old.body) if old else [], _lines(self._mask(new.definition))
        if max(len(before), len(after)) > _MAX_DIFF_LINES:
            return [f"-{line}" for line in before] + [f"+{line}" for line in after]
        lines = list(difflib.unified_diff(before, after, n=2, lineterm=""))[2:]
        return [line for line in lines if not line.startswith("@@")]


def _same(known: Definition | None, offer: Offer) -> bool:
    return known is not None and known.fingerprint == offer.fingerprint


def _lines(definition: Json) -> list[str]:
    text = msgspec.json.format(msgspec.json.encode(definition, order="sorted")).decode()
    return visible(text).split("\n")


def _shortened(items: list[str]) -> list[str]:
    more = len(items) - NOTICE_LINES
    return items if more <= 0 else [*items[:NOTICE_LINES], f"and {more} more"]
