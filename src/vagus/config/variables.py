"""Expands `${NAME}` in a config: the environment, env files, editors' variables and inputs."""

import io
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from vagus.config.document import InvalidValue, Keys, read_text
from vagus.config.state import read_state, update_state
from vagus.sandbox.folders import home

# A doubled `$` escapes. OpenCode writes `{env:NAME}`, with no `$`.
_BRACED = r"(?:\$\$?|(?=\{env:))\{(?P<body>(?:[^{}]|\{[^{}]*+\})*+)\}"
_BARE = r"(?<![\w$])\$\$?(?P<bare>[A-Z_][A-Z0-9_]*+)(?!\w)"
_ANY_REFERENCE = re.compile(f"{_BRACED}|{_BARE}")
_BRACED_REFERENCE = re.compile(_BRACED)
_BODY = re.compile(r"(?:(?P<scope>env|localEnv|input):)?(?P<name>.*?)(?::-(?P<default>.*))?", re.S)

_CONFIG_REFERENCE = re.compile(r"(env|localEnv|input):|[A-Z_][A-Z0-9_]*+(:-|$)")
_SCRIPT_FLAGS = re.compile(r"-[il]*c|-e|--eval|-command", re.IGNORECASE)


def inputs_file() -> Path:
    return home() / "inputs.json"


def input_variable(input_id: str) -> str:
    """Return the name of the environment variable that supplies `${input:ID}`."""
    return "VAGUS_INPUT_" + re.sub(r"\W", "_", input_id).upper()


def saved_inputs() -> dict[str, str]:
    """Return the saved values of `${input:ID}` references, by variable name."""
    return read_state(inputs_file())


def save_inputs(by_id: Mapping[str, str]) -> None:
    """Save the values that the user gave for `${input:ID}` references."""
    if by_id:
        update_state(inputs_file(), {input_variable(key): value for key, value in by_id.items()})


@dataclass(frozen=True)
class Variables:
    """The values available to `${NAME}` references, and a record of those that were used."""

    values: Mapping[str, str]
    input_defaults: Mapping[str, str] = field(default_factory=dict)
    used: dict[str, str] = field(default_factory=dict)  # every variable that was looked up

    def with_defaults(self, values: Mapping[str, str]) -> "Variables":
        """Return a copy with an env file's values added. Existing values take precedence."""
        return replace(self, values={**values, **self.values})

    def expand(self, value: Any, keys: Keys = ()) -> Any:
        """Return a JSON value with the references in its strings replaced.

        `keys` is the value's key path, for error messages.
        """
        if isinstance(value, str):
            return self._substitute(_ANY_REFERENCE, value, keys)
        if isinstance(value, dict):
            return {key: self.expand(item, (*keys, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._expand_item(value, index, keys) for index in range(len(value))]
        return value

    def expand_script(self, text: str, keys: Keys) -> str:
        """Expand only `${NAME}`, because a bare `$NAME` in a script belongs to the script."""
        return self._substitute(_BRACED_REFERENCE, text, keys)

    def _expand_item(self, items: list[Any], index: int, keys: Keys) -> Any:
        item = items[index]
        follows_flag = index and _SCRIPT_FLAGS.fullmatch(str(items[index - 1]))
        # One word is no script: `docker run -e KEY=$KEY`.
        if follows_flag and isinstance(item, str) and " " in item:
            return self.expand_script(
                _BRACED_REFERENCE.sub(self._escape_script_reference, item), (*keys, index)
            )
        return self.expand(item, (*keys, index))

    def _escape_script_reference(self, reference: re.Match[str]) -> str:
        """Escape a reference that belongs to the script, such as `${1}` or `${name%.txt}`."""
        text, body = reference[0], reference["body"]
        is_for_config = body in self.values or _CONFIG_REFERENCE.match(body)
        return text if is_for_config or text.startswith("$$") else f"${text}"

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


def load_variables(workspace: Path, inputs: dict[str, dict[str, Any]]) -> Variables:
    """Collect the environment, the variables that editors define, and VS Code's `inputs`."""
    editors = {
        "workspaceFolder": str(workspace),
        "workspaceRoot": str(workspace),
        "workspaceFolderBasename": workspace.name,
        "userHome": str(Path.home()),
        "cwd": str(Path.cwd()),
        "pathSeparator": os.sep,
        "/": os.sep,
    }
    fallbacks = {"HOME": str(Path.home()), "CLAUDE_PROJECT_DIR": str(workspace)}
    defaults = {
        key: str(declaration["default"])
        for key, declaration in inputs.items()
        if "default" in declaration
    }
    return Variables({**fallbacks, **saved_inputs(), **os.environ, **editors}, defaults)


def declared_inputs(content: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return VS Code's `inputs` by id. In its settings file they are under `mcp`."""
    match content:
        case {"inputs": list(inputs)} | {"mcp": {"inputs": list(inputs)}}:
            return {
                str(declaration.get("id")): declaration
                for declaration in inputs
                if isinstance(declaration, dict)
            }
    return {}


def escape_references(text: str) -> str:
    """Escape the references in untrusted text, so that it cannot read the user's variables."""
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
