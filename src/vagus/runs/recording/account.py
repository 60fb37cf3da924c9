"""The account of a recorded macro's values, which is kept in a file beside the macro."""

import hashlib
from contextlib import suppress

import msgspec
from msgspec import Struct

from vagus.config.saving import save_text
from vagus.macros.files import Macro, account_path
from vagus.runs.recording.writer import Recording, ValueOrigin

MAX_VALUES = 500
MAX_VALUE_CHARACTERS = 2000


class PlaceShown(Struct, frozen=True):
    """One place in a call that has a parameter's value."""

    parameter: str
    number: int
    argument: str
    excerpt: str
    verdict: str  # replaced, kept or in doubt


class MacroAccount(Struct, frozen=True):
    """Where a replay gets each value, and where each parameter goes."""

    digest: str  # of the code that it describes
    values: list[ValueOrigin]
    more_values: int
    places: list[PlaceShown]
    notes: list[str]


def account_of(recording: Recording) -> MacroAccount:
    values = [
        msgspec.structs.replace(each, value=each.value[:MAX_VALUE_CHARACTERS])
        for each in dict.fromkeys(recording.values)
    ]
    if len(values) > MAX_VALUES:
        values.sort(key=lambda each: each.renewed)  # those in doubt must not be cut
    places = [
        PlaceShown(each.parameter, each.number, each.argument, each.excerpt, each.verdict)
        for each in recording.places
    ]
    more = max(0, len(values) - MAX_VALUES)
    return MacroAccount(_digest(recording.code), values[:MAX_VALUES], more, places, recording.notes)


def save_account(name: str, recording: Recording) -> None:
    text = msgspec.json.encode(account_of(recording)).decode()
    save_text(account_path(name), text, durable=False)


def read_account(macro: Macro) -> MacroAccount | None:
    """Return a macro's account, or None if it was not recorded or has been edited since."""
    with suppress(OSError, ValueError):
        account = msgspec.json.decode(account_path(macro.name).read_bytes(), type=MacroAccount)
        if account.digest == _digest(macro.code):
            return account
    return None


def _digest(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()
