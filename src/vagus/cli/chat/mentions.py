"""Finds the `@FILE` and `@URI` mentions in a message, which pin what they name."""

import os.path
import re
from itertools import islice

from vagus.agent.context.pins import is_uri
from vagus.hub.catalog import Catalog

MAX_NAME_CHARACTERS = 1000

# The @ need not follow a space, as Chinese has none. After a letter, it is an email address.
_MENTION = re.compile(
    r'(?<![A-Za-z0-9._%+-])@(?:"([^"\n]+)"|((?:[^\s，。；！？、）@]|(?<=[!-~])@)+))'
)
_BEFORE_CHINESE = re.compile(r"[A-Za-z0-9](?=[^\x00-\x7f])")
_TRAILING_PUNCTUATION = ".,;:!?)"


async def mentioned_targets(catalog: Catalog, message: str) -> list[str]:
    """Return the resources and files that a message names. Any other @word is just a word."""
    found: list[str] = []
    for quoted, bare in _MENTION.findall(message):
        names = [quoted] if quoted else _candidate_names(bare)
        if is_uri(names[0]):
            index = await catalog.load()
            listed = [name for name in names if name in index.resources]
            found += listed[:1] or (names[:1] if index.resource_candidates(names[0]) else [])
        else:
            files = (name for name in names if os.path.isfile(os.path.expanduser(name)))  # noqa: PTH111, PTH113 (these never raise)
            found += islice(files, 1)
    return list(dict.fromkeys(found))


def _candidate_names(word: str) -> list[str]:
    """Return what a mention may name, longest first.

    In Chinese, no space marks the end of the name: @a.md的内容.
    """
    ends = [found.end() for found in _BEFORE_CHINESE.finditer(word[:MAX_NAME_CHARACTERS])]
    return [word.rstrip(_TRAILING_PUNCTUATION), *(word[:end] for end in reversed(ends))]
