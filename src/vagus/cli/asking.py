"""Reading a person's reply in the terminal, without holding up the calls that are running."""

import asyncio
import signal
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from prompt_toolkit.output import Output

YES = ("y", "yes", "是", "好")


class Interrupted(Exception):
    """Ctrl-C at a prompt. A KeyboardInterrupt there would stop the whole event loop."""


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


async def ask(question: str, default: str = "", *, hidden: bool = False) -> str | None:
    """One line, edited from `default`. None at Ctrl-D; Ctrl-C cancels the work that asked."""
    from prompt_toolkit import PromptSession

    session = PromptSession[str](output=quiet_output(), interrupt_exception=Interrupted)
    try:
        return await session.prompt_async(
            question,
            default=default,
            is_password=hidden,
            handle_sigint=False,
            set_exception_handler=False,
        )
    except EOFError:
        return None
    except Interrupted:
        signal.raise_signal(signal.SIGINT)  # the prompt had the terminal, so the key raised none
        await asyncio.sleep(1)
        raise asyncio.CancelledError from None


async def confirm(question: str) -> bool:
    return (await ask(f"{question} [y/N] ") or "").strip().lower() in YES


def quiet_output() -> "Output":
    """Stderr, with no requests for the cursor's position, which not every terminal answers."""
    from prompt_toolkit.output import create_output
    from prompt_toolkit.output.vt100 import Vt100_Output

    output = create_output(sys.stderr)
    if isinstance(output, Vt100_Output):
        output.enable_cpr = False
    return output
