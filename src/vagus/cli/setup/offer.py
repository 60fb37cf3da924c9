"""Proposes `vagus setup` once, to a newcomer at a terminal."""

import os
import sys
from pathlib import Path

from vagus.cli.output import note
from vagus.cli.user_input import can_ask
from vagus.config.loading import user_file
from vagus.config.state import read_state, update_state
from vagus.config.trust import folder_file
from vagus.sandbox.folders import home


def mention_setup() -> None:
    """Point to `vagus setup` without a question, for a user who has already given a task."""
    if _is_first_time("mentioned"):
        note("Using the small embedded model. To choose a stronger one, run: vagus setup")


async def offer_setup() -> bool:
    """Ask whether to set up, and do so. Return whether it was done."""
    if not _is_first_time("asked"):
        return False
    from vagus.cli.setup.command import setup
    from vagus.cli.setup.questions import agree

    if not await agree("Welcome to Vagus. Choose a model and servers now?"):
        note("To do that later, run: vagus setup")
        return False
    await setup()
    return True


def _is_first_time(occasion: str) -> bool:
    """Return True once, and only at a terminal where nothing is configured."""
    if not (can_ask() and sys.stdout.isatty()) or os.environ.get("VAGUS_MODEL"):
        return False
    file = home() / "first-run.json"
    if user_file().exists() or folder_file(Path.cwd()) or occasion in read_state(file):
        return False
    update_state(file, {occasion: "yes"})
    return True
