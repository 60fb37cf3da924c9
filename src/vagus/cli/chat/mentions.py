"""`@FILE` and `@URI` in a message, which pin what they name."""

import os.path
import re
from typing import TYPE_CHECKING

from vagus.agent.context.pins import is_uri

if TYPE_CHECKING:
    from vagus.cli.chat.session import Session

# Chinese has no space before it; an address has a letter there.
_MENTION = re.compile(r'(?<![A-Za-z0-9._%+-])@(?:"([^"\n]+)"|([^\s，。；！？、）]+))')
_CLOSING = ".,;:!?)"


async def targets(session: "Session", message: str) -> list[str]:
    """Those that are a resource or a file. Any other word after an @ is just a word."""
    found = []
    for quoted, bare in _MENTION.findall(message):
        name = quoted or bare.rstrip(_CLOSING)
        if is_uri(name):
            if (await session.host.catalog.load()).holders(name):
                found.append(name)
        elif os.path.isfile(os.path.expanduser(name)):  # noqa: PTH111, PTH113 (these never raise)
            found.append(name)
    return list(dict.fromkeys(found))
