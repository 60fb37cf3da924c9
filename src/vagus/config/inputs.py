"""The secrets that the user typed for `${input:ID}`, kept out of the config file."""

import re
from collections.abc import Mapping
from pathlib import Path

from vagus.config.ledger import read_ledger, update_ledger
from vagus.confine.places import home


def inputs_file() -> Path:
    return home() / "inputs.json"


def input_variable(input_id: str) -> str:
    """The environment variable that answers `${input:ID}`."""
    return "VAGUS_INPUT_" + re.sub(r"\W", "_", input_id).upper()


def saved_inputs() -> dict[str, str]:
    """By variable."""
    return read_ledger(inputs_file())


def save_inputs(by_id: Mapping[str, str]) -> None:
    if by_id:
        update_ledger(inputs_file(), {input_variable(key): value for key, value in by_id.items()})
