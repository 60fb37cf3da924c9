"""`vagus new`: creates a starter MCP server from the templates in `starter/`."""

import re
import shlex
import sys
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from vagus.cli.common import ConfigFile
from vagus.cli.output import note, print_result
from vagus.errors import ConfigError, VagusError


def new(
    folder: Annotated[Path, Parameter(name="name", help="The server's name, and its new folder.")],
    /,
    *,
    config: ConfigFile = None,
) -> None:
    name = folder.name
    if not re.fullmatch(r"[A-Za-z]([A-Za-z0-9]|[-_][A-Za-z0-9]){0,63}", name):
        raise ConfigError(f'"{name}" cannot name a project. Use letters, digits and "-".')
    try:
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise ConfigError(f"{folder} exists already. Choose another name.")
        folder.mkdir(parents=True, exist_ok=True)
        for template in (files("vagus.cli.manage") / "starter").iterdir():
            text = template.read_text(encoding="utf-8").replace("@NAME@", name)
            (folder / template.name.removesuffix(".txt")).write_text(text, encoding="utf-8")
    except OSError as error:
        raise VagusError(f"{folder}: cannot be written: {error.strerror}.") from error
    print_result(f"Wrote a weather server and its test to {folder}")
    command = shlex.join([sys.executable, str(folder / "server.py")])
    note(f"""Try it:\n  vagus add {name} -- {command}""")
    note(f"""  vagus call {name}__get_forecast '{{"city": "Beijing"}}'""")
