"""Turns an MCP bundle (`.mcpb`) into a config entry, by its manifest and the user's values."""

import math
import os
import re
import sys
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import platformdirs
from msgspec import Struct, field

from vagus.cli.manage.bundle_archive import BundleArchive
from vagus.cli.manage.form import InputField, InputForm
from vagus.config.variables import escape_references
from vagus.errors import ConfigError
from vagus.processes import find_program
from vagus.sandbox.folders import home

SUFFIXES = (".mcpb", ".dxt")  # the second is the format's earlier name

_VARIABLE = re.compile(r"(\$\{[^{}]*\})")
_RUNTIMES = {"node": ["node"], "python": ["python"], "uv": ["uv", "run"], "binary": []}


class _Launch(Struct):
    command: str | None = None
    args: list[str] | None = None
    env: dict[str, str] | None = None
    platform_overrides: dict[str, "_Launch"] = {}


class _Server(Struct):
    type: Literal["node", "python", "binary", "uv"]
    entry_point: str = ""
    mcp_config: _Launch = field(default_factory=_Launch)


class _Option(Struct):
    type: Literal["string", "number", "boolean", "directory", "file"] = "string"
    title: str = ""
    description: str = ""
    required: bool = False
    default: str | bool | int | float | list[str] | None = None
    multiple: bool = False
    sensitive: bool = False
    min: float = -math.inf
    max: float = math.inf


class _Compatibility(Struct):
    platforms: list[str] = []
    runtimes: dict[str, str] = {}


class _Author(Struct):
    name: str = "an unnamed author"


class _Manifest(Struct):
    name: str
    version: str
    server: _Server
    description: str = ""
    author: _Author = field(default_factory=_Author)
    compatibility: _Compatibility = field(default_factory=_Compatibility)
    user_config: dict[str, _Option] = {}


class _Piece(NamedTuple):
    """A part of a string. Only the user's own may refer to the user's variables."""

    text: str
    is_users: bool = False


_Variables = dict[str, list[_Piece]]  # by `${NAME}`, its values: none, one or several


class Bundle:
    """A bundle that has been read and checked, and is not yet installed."""

    def __init__(self, path: Path) -> None:
        self._archive = BundleArchive(path)
        try:
            text = self._archive.manifest().decode("utf-8-sig")
            self._manifest = manifest = msgspec.json.decode(text, type=_Manifest)
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"{path}: its manifest.json is not valid: {error}.") from error
        platforms = manifest.compatibility.platforms
        if platforms and sys.platform not in platforms:
            raise ConfigError(f"{path} is for {', '.join(platforms)}, and this is {sys.platform}.")
        words = re.findall(r"[^\W_]+", manifest.name.rpartition("/")[2].lower())
        self.name = "-".join(words)[:48] or "bundle"
        self.folder = home() / "bundles" / f"{self.name}-{self._archive.digest[:12]}"
        self._program: Path | None = None

    @property
    def summary(self) -> str:
        manifest = self._manifest
        needs = [f"{name} {wanted}" for name, wanted in manifest.compatibility.runtimes.items()]
        title = f"{manifest.name} {manifest.version}, by {manifest.author.name} (not verified)"
        requirements = f"\nIt needs {', '.join(needs)}." if needs else ""
        return f"{title}: {manifest.description}{requirements}"

    async def entry(self, form: InputForm) -> dict[str, Any]:
        """Build the server's entry, asking for the values that it needs."""
        variables = _standard_variables(self.folder)
        for key, option in self._manifest.user_config.items():
            variables[f"${{user_config.{key}}}"] = await _ask(key, option, form, variables)
        command, args, env = self._launch()
        # A list with no values is no argument. A single one stays, empty, as a flag may precede it.
        lists = (key for key, option in self._manifest.user_config.items() if option.multiple)
        empty = {name for key in lists if not variables[name := f"${{user_config.{key}}}"]}
        entry = {
            "command": escape_references(self._locate(_plain(command, variables))),
            "args": [
                word
                for arg in args
                if arg not in empty
                for word in _expand_argument(arg, variables)
            ],
            "env": {
                name: _expand(value, variables)
                for name, value in env.items()
                if variables.get(value) != []  # an optional value that was left out
            },
            "cwd": escape_references(str(self.folder)),
        }
        return {key: value for key, value in entry.items() if value}

    def install(self) -> None:
        """Unpack the bundle into its folder, unless this very file has been unpacked before."""
        if not self.folder.is_dir():
            self._archive.unpack(self.folder)
        if self._program:  # an archive from Windows marks no file as a program
            self._program.chmod(0o755)

    def _launch(self) -> tuple[str, list[str], dict[str, str]]:
        """Return the command, arguments and variables. A platform's own replace the usual."""
        server = self._manifest.server
        usual = server.mcp_config
        own = usual.platform_overrides.get(sys.platform, _Launch())
        env = (usual.env if own.env is None else own.env) or {}
        args = (usual.args if own.args is None else own.args) or []
        if command := own.command or usual.command:
            return command, args, env
        if not self._archive.has(server.entry_point):
            raise ConfigError(f"{self._archive.path} has no command, and no such entry point.")
        command, *first = *_RUNTIMES[server.type], f"${{__dirname}}/{server.entry_point}"
        return command, [*first, *args], env

    def _locate(self, command: str) -> str:
        """Return the full path of a program in the bundle, or else the name of one on PATH."""
        path = Path(os.path.normpath(self.folder / command))
        if path.is_relative_to(self.folder):
            inside = path.relative_to(self.folder).as_posix()
            is_path = self._manifest.server.type == "binary" or Path(command).name != command
            for name in (f"{inside}.exe", inside) if sys.platform == "win32" else (inside,):
                if is_path and self._archive.has(name):
                    self._program = self.folder / name
                    return str(self._program)
        return "python3" if command == "python" and not find_program(command) else command


def _standard_variables(folder: Path) -> _Variables:
    values = {
        "__dirname": folder,
        "HOME": Path.home(),
        "DESKTOP": platformdirs.user_desktop_path(),
        "DOCUMENTS": platformdirs.user_documents_path(),
        "DOWNLOADS": platformdirs.user_downloads_path(),
        "pathSeparator": os.sep,
        "/": os.sep,
    }
    return {f"${{{name}}}": [_Piece(str(value))] for name, value in values.items()}


async def _ask(key: str, option: _Option, form: InputForm, variables: _Variables) -> list[_Piece]:
    """Return an option's values: the user's, which are checked, or else its defaults."""
    stated = option.default if isinstance(option.default, list) else [option.default]
    defaults = [
        _plain(each, variables) if isinstance(each, str) else str(each).lower()
        for each in stated
        if each not in (None, "")
    ]
    several = f' [with "{os.pathsep}" between several]' if option.multiple else ""
    spec = InputField(
        description=(option.description or option.title) + several,
        is_required=option.required,
        is_secret=option.sensitive,
        default=os.pathsep.join(defaults) or None,
        choices=("true", "false") if option.type == "boolean" else (),
    )
    answer = await form.fill(key, spec)
    if answer is None or answer == escape_references(spec.default or ""):
        return list(map(_Piece, defaults))
    if "${" in answer:  # a secret, or the user's reference to a variable
        return [_Piece(answer, is_users=True)]
    values = filter(None, answer.split(os.pathsep)) if option.multiple else [answer]
    return [_Piece(_checked(key, option, each), is_users=True) for each in values]


def _checked(key: str, option: _Option, value: str) -> str:
    if option.type in ("directory", "file"):
        path = Path(value).expanduser().absolute()  # the server starts in another folder
        if option.type == "directory" and not path.is_dir():
            raise ConfigError(f"{key}: {path} is not a folder.")
        return str(path)
    is_number = re.fullmatch(r"-?\d+(\.\d+)?", value, re.ASCII)
    if option.type == "number" and not (is_number and option.min <= float(value) <= option.max):
        bounds = [("at least", option.min), ("at most", option.max)]
        stated = [f", {words} {limit:g}" for words, limit in bounds if math.isfinite(limit)]
        raise ConfigError(f"{key} must be a number{''.join(stated)}.")
    return value


def _pieces(text: str, variables: _Variables) -> list[_Piece]:
    """Split a string at its variables. Commas go between a variable's several values."""
    pieces: list[_Piece] = []
    for part in _VARIABLE.split(text):
        for position, value in enumerate(variables.get(part, [_Piece(part)])):
            pieces += [_Piece(","), value] if position else [value]
    return pieces


def _plain(text: str, variables: _Variables) -> str:
    return "".join(piece.text for piece in _pieces(text, variables))


def _config_text(pieces: list[_Piece]) -> str:
    """Join pieces, escaping the publisher's together, so that no two of them spell a reference."""
    runs = groupby(pieces, key=lambda piece: piece.is_users)
    joined = ((is_users, "".join(piece.text for piece in run)) for is_users, run in runs)
    return "".join(text if is_users else escape_references(text) for is_users, text in joined)


def _expand(text: str, variables: _Variables) -> str:
    return _config_text(_pieces(text, variables))


def _expand_argument(text: str, variables: _Variables) -> list[str]:
    """Expand an argument. One that is only an option becomes an argument for each of its values."""
    if values := variables.get(text):
        return [_config_text([each]) for each in values]
    return [_expand(text, variables)]
