"""Expands `${NAME}` in a config: the environment, env files, editors' variables and inputs."""

import io
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from vagus.config.document import InvalidValue, Keys, read_text
from vagus.config.saving import read_ledger, update_ledger
from vagus.sandbox.folders import home

# A doubled `$` escapes. OpenCode writes `{env:NAME}`, with none.
_BRACED = r"(?:\$\$?|(?=\{env:))\{(?P<body>(?:[^{}]|\{[^{}]*+\})*+)\}"
_BARE = r"(?<![\w$])\$\$?(?P<bare>[A-Z_][A-Z0-9_]*+)(?!\w)"
_ANY_REFERENCE = re.compile(f"{_BRACED}|{_BARE}")
_BRACED_REFERENCE = re.compile(_BRACED)
_BODY = re.compile(r"(?:(?P<scope>env|localEnv|input):)?(?P<name>.*?)(?::-(?P<default>.*))?", re.S)

_OUR_BODY = re.compile(r"(env|localEnv|input):|[A-Z_][A-Z0-9_]*+(:-|$)")
_SCRIPT_FLAGS = re.compile(r"-[il]*c|-e|--eval|-command", re.IGNORECASE)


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


@dataclass(frozen=True)
class Variables:
    values: Mapping[str, str]
    input_defaults: Mapping[str, str] = field(default_factory=dict)
    used: dict[str, str] = field(default_factory=dict)  # every variable that was looked up

    def including(self, values: Mapping[str, str]) -> "Variables":
        """With the values of an env file, for names that have none yet."""
        return replace(self, values={**values, **self.values})

    def expand(self, value: Any, keys: Keys = ()) -> Any:
        """Any JSON value, with the references in its strings replaced."""
        if isinstance(value, str):
            return self._substitute(_ANY_REFERENCE, value, keys)
        if isinstance(value, dict):
            return {key: self.expand(item, (*keys, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._expand_item(value, index, keys) for index in range(len(value))]
        return value

    def expand_script(self, text: str, keys: Keys) -> str:
        """Only `${NAME}`: in a script, `$NAME` is the script's own."""
        return self._substitute(_BRACED_REFERENCE, text, keys)

    def _expand_item(self, items: list[Any], index: int, keys: Keys) -> Any:
        item = items[index]
        follows_flag = index and _SCRIPT_FLAGS.fullmatch(str(items[index - 1]))
        # One word is no script: `docker run -e KEY=$KEY`.
        if follows_flag and isinstance(item, str) and " " in item:
            return self.expand_script(_BRACED_REFERENCE.sub(self._spared, item), (*keys, index))
        return self.expand(item, (*keys, index))

    def _spared(self, reference: re.Match[str]) -> str:
        """A script has references of its own, such as `${1}` and `${name%.txt}`."""
        is_ours = reference["body"] in self.values or _OUR_BODY.match(reference["body"])
        return reference[0] if is_ours or reference[0].startswith("$$") else f"${reference[0]}"

    def _substitute(self, references: re.Pattern[str], text: str, keys: Keys) -> str:
        def value_of(reference: re.Match[str]) -> str:
            if reference[0].startswith("$$"):
                return reference[0][1:]
            return self._resolve(reference["body"] or reference.groupdict().get("bare") or "", keys)

        return references.sub(value_of, text)

    def _resolve(self, body: str, keys: Keys) -> str:
        parts = _BODY.fullmatch(body)
        assert parts  # every part of the pattern is optional
        name, default = parts["name"], parts["default"]
        if parts["scope"] == "input":
            name, default = input_variable(name), self.input_defaults.get(name, default)
        value = self.values.get(name)
        if not value and default is not None:
            return self.expand_script(default, keys)
        if value is None and parts["scope"] == "input":
            raise InvalidValue(f"${{{body}}} has no value. Set the variable {name}.", *keys)
        if value is None:
            advice = f"Set it, put it in an envFile, or give a default: ${{{name}:-VALUE}}."
            raise InvalidValue(f"the variable {name} is not set. {advice}", *keys)
        if re.search("[\ud800-\udfff]", value):
            raise InvalidValue(f"the variable {name} is not UTF-8 text.", *keys)
        self.used[name] = value
        return value


def variables_for(scratchpad: Path, inputs: dict[str, dict[str, Any]]) -> Variables:
    """The environment, the names that editors define, and the defaults of VS Code's `inputs`."""
    editors = {
        "workspaceFolder": str(scratchpad),
        "workspaceRoot": str(scratchpad),
        "workspaceFolderBasename": scratchpad.name,
        "userHome": str(Path.home()),
        "cwd": str(Path.cwd()),
        "pathSeparator": os.sep,
        "/": os.sep,
    }
    fallbacks = {"HOME": str(Path.home()), "CLAUDE_PROJECT_DIR": str(scratchpad)}
    defaults = {key: str(about["default"]) for key, about in inputs.items() if "default" in about}
    return Variables({**fallbacks, **saved_inputs(), **os.environ, **editors}, defaults)


def declared_inputs(content: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """VS Code's `inputs`, by id. In its settings file they are under `mcp`."""
    match content:
        case {"inputs": list(inputs)} | {"mcp": {"inputs": list(inputs)}}:
            return {str(about.get("id")): about for about in inputs if isinstance(about, dict)}
    return {}


def literal(text: str) -> str:
    """A stranger's text, written so that it cannot draw on the user's variables."""
    return _ANY_REFERENCE.sub(lambda reference: "$$" + reference[0].lstrip("$"), text)


def read_env_file(path: Path) -> dict[str, str]:
    from dotenv.parser import parse_stream

    values = {}
    for binding in parse_stream(io.StringIO(read_text(path), newline=None)):
        if binding.error:
            raise InvalidValue(f"{path}:{binding.original.line}: expected NAME=VALUE.", "envFile")
        if binding.key and binding.value is not None:
            values[binding.key] = binding.value
    return values
