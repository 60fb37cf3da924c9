"""The kinds of question that `vagus setup` asks. Each is repeated until its answer is usable."""

import re
import unicodedata
from collections.abc import Sequence

from vagus.cli.output import display_width, escape_controls, note, truncate
from vagus.cli.user_input import NO_WORDS, YES_WORDS, ask
from vagus.errors import VagusError


async def text(question: str, default: str = "", *, hidden: bool = False) -> str:
    """Ask for a line of text, which may be empty. Ctrl-D ends the setup."""
    prompt = escape_controls(f"{question} [{default}]: " if default else f"{question}: ")
    answer = await ask(prompt, hidden=hidden)
    if answer is None:
        raise VagusError("Setup was left unfinished. To start again, run: vagus setup")
    return answer.strip() or default


async def required(question: str, default: str = "", *, hidden: bool = False) -> str:
    while not (answer := await text(question, default, hidden=hidden)):
        pass
    return answer


async def agree(question: str, *, default: bool = True) -> bool:
    while True:
        answer = (await text(f"{question} [{'Y/n' if default else 'y/N'}]")).lower()
        if not answer or answer in (*YES_WORDS, *NO_WORDS):
            return answer in YES_WORDS if answer else default


def show_menu(rows: Sequence[tuple[str, str]]) -> None:
    """Print numbered choices, each a title and a remark."""
    width = max(display_width(title) for title, _ in rows)
    for number, (title, remark) in enumerate(rows, 1):
        padding = " " * (width - display_width(title))
        note(truncate(f"{number:>4}  {title}{padding}  {remark}".rstrip()), "cyan")


async def choose(rows: Sequence[tuple[str, str]], default: int | None = None) -> int:
    """Ask for one of some choices, and return its position."""
    show_menu(rows)
    while True:
        chosen = positions(await text("Choose", "" if default is None else str(default + 1)), rows)
        if chosen and len(chosen) == 1:
            return chosen[0]
        note(f"Type a number from 1 to {len(rows)}.")


async def choose_any(rows: Sequence[tuple[str, str]]) -> list[int]:
    """Ask for any number of choices, and return their positions."""
    show_menu(rows)
    while (chosen := positions(await text("Choose any, or press Enter for none"), rows)) is None:
        note(f"Type numbers from 1 to {len(rows)}, such as: 1 3")
    return chosen


def positions(answer: str, rows: Sequence[tuple[str, str]]) -> list[int] | None:
    """Read choices by their numbers or titles. None: something else was typed."""
    known = {title.lower(): index for index, (title, _) in enumerate(rows)}
    known |= {str(index + 1): index for index in range(len(rows))}
    typed = unicodedata.normalize("NFKC", answer).lower()  # a Chinese keyboard's wide forms
    words = [typed] if typed in known else re.findall(r"[^\s,、]+", typed)
    if not known.keys() >= set(words):
        return None
    return list(dict.fromkeys(known[word] for word in words))
