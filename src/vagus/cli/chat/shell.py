"""`!command`: runs the user's own command, and gives its output to the model too."""

import codecs
import os
import re
import sys

from vagus.cli.chat.session import ChatSession
from vagus.cli.output import escape_controls, note
from vagus.errors import ConfigError
from vagus.events import AttachedText
from vagus.processes import shell_command
from vagus.runs.programs import LimitedOutput, run_program
from vagus.windows import CMD

MAX_SHOWN_BYTES = 1 << 20
MAX_KEPT_BYTES = 30_000  # for the model

_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")


async def run_command(session: ChatSession, command: str) -> None:
    """Run a command in the user's shell, with their rights. The next message takes its output."""
    if not command:
        raise ConfigError("Give a command after the !, such as: !git status")
    kept, shown, at_line_start = LimitedOutput(MAX_KEPT_BYTES), 0, True
    decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def on_output(data: bytes) -> None:
        nonlocal shown, at_line_start
        kept(data)
        if shown <= MAX_SHOWN_BYTES:
            shown += len(data)
            text = _COLOURS.sub("", decoder.decode(data)).replace("\r\n", "\n").replace("\r", "\n")
            print(escape_controls(text), end="", flush=True)
            at_line_start = text.endswith("\n")
            if shown > MAX_SHOWN_BYTES:
                note(f"\nOutput past {MAX_SHOWN_BYTES >> 20} MiB is not shown. Ctrl-C stops it.")

    shell = CMD if sys.platform == "win32" else os.environ.get("SHELL") or "sh"
    ending = "It was interrupted."
    try:
        folder = session.host.config.folder
        argv = shell_command(shell, command)
        status = await run_program(argv, folder, stdout=on_output, stderr=on_output)
        ending = f"Exit status {status}."
    except (OSError, ValueError) as error:
        ending = f"It could not be started: {error}."
    finally:
        if not at_line_start:
            print(flush=True)
        output = f"{_COLOURS.sub('', kept.text())}\n[{ending}]".lstrip()
        session.add_output(AttachedText(f"The user ran: {command}", output))
        note(f"{ending} The model sees this with your next message.")
