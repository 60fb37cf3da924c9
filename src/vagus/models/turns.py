"""The history in the shape that every provider takes."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from msgspec.structs import replace

from vagus.events import Attachment, Reply
from vagus.models.model import Message, UserTurn
from vagus.models.prompted import paragraphs

MAX_ATTACHMENT_BYTES = 20 * 2**20


def attachments_in(history: Iterable[Message]) -> set[Attachment]:
    return {each for turn in history if not isinstance(turn, Reply) for each in turn.attachments}


def with_notes(message: Message, takes: Callable[[Attachment], bool]) -> Message:
    """With a note in place of each attachment that the model cannot take."""
    if isinstance(message, Reply) or not message.attachments:
        return message
    kept, notes = [], []
    for each in message.attachments:
        size = len(each.data.rstrip("=")) * 3 // 4
        if 0 < size <= MAX_ATTACHMENT_BYTES and takes(each):
            kept.append(each)
        else:
            notes.append(f"[{each.media_type}, {size:,} bytes: this model cannot be shown it]")
    return replace(message, text=paragraphs(message.text, *notes), attachments=tuple(kept))


def alternating(history: Iterable[Message]) -> Iterator[Message]:
    """Without empty replies or two user turns in a row, which many chat templates refuse."""
    said = (each for each in history if not isinstance(each, Reply) or each.text or each.calls)
    for _, run in groupby(said, key=type):
        messages = list(run)
        if turns := [each for each in messages if isinstance(each, UserTurn)]:
            attachments = tuple(each for turn in turns for each in turn.attachments)
            yield UserTurn(paragraphs(*(turn.text for turn in turns)), attachments)
        else:
            yield from messages
