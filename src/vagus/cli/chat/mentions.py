"""Finds the `@FILE` and `@URI` mentions in a message, and pins or attaches what they name."""

import os.path
import re
from itertools import islice

from vagus.agent.context.pins import is_uri
from vagus.cli.output import note, warn
from vagus.errors import VagusError
from vagus.hub.catalog import Catalog
from vagus.runs.attachments import Attached, attach_file
from vagus.runs.run import Run

MAX_NAME_CHARACTERS = 1000

# The @ need not follow a space, as Chinese has none. After a letter, it is an email address.
_MENTION = re.compile(
    r'(?<![A-Za-z0-9._%+-])@(?:"([^"\n]+)"|((?:[^\s，。；！？、）@]|(?<=[!-~])@)+))'
)
_BEFORE_CHINESE = re.compile(r"[A-Za-z0-9](?=[^\x00-\x7f])")
_TRAILING_PUNCTUATION = ".,;:!?)"
_ATTACHED = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf", ".docx", ".pptx")


async def apply_mentions(catalog: Catalog, run: Run, message: str) -> list[Attached]:
    """Pin the texts and resources that a message names, and return its pictures and documents.

    Anything else gets a warning. A tool may still read it, as it can a spreadsheet.
    """
    attached = []
    for target in await mentioned_targets(catalog, message):
        try:
            if target.lower().endswith(_ATTACHED) and not is_uri(target):
                attached.append(await attach_file(target))
                note(f"Attached {target}")
            else:
                await run.pin(target)
                note(f"Pinned {target}")
        except VagusError as error:
            warn(f"{error} The model gets only its name.")
    return attached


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
            files = (name for name in names if os.path.isfile(os.path.expanduser(name)))
            found += islice(files, 1)
    return list(dict.fromkeys(found))


def _candidate_names(word: str) -> list[str]:
    """Return what a mention may name, longest first.

    In Chinese, no space marks the end of the name: @a.md的内容.
    """
    ends = [found.end() for found in _BEFORE_CHINESE.finditer(word[:MAX_NAME_CHARACTERS])]
    return [word.rstrip(_TRAILING_PUNCTUATION), *(word[:end] for end in reversed(ends))]
