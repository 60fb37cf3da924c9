"""Reads, writes and parses macro files.

A macro is a Python file with a `main` function, whose signature and docstring make it a tool.
"""

import ast
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from vagus.errors import ConfigError, VagusError
from vagus.protocol.result import Json
from vagus.sandbox.atomic import write_atomically
from vagus.sandbox.folders import home

FORMAT = 1
LIBRARY = "vagus.macros.library"  # the one module of Vagus that a macro can import from
MAX_CODE_CHARACTERS = 1_000_000
MACRO_SERVER = "macro"  # the server name under which macros are listed as tools

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_NAME = re.compile(r"[^\W_][\w-]{0,55}")
_JSON_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}


class Macro(Struct, frozen=True):
    """A parsed macro: its code, and what is needed to list it as a tool."""

    name: str
    code: str
    description: str
    parameters: Json  # a JSON Schema
    schemas: dict[str, str]  # a digest of each tool's schema, from when it was recorded


def macro_folder() -> Path:
    return home() / "macros"


def macro_files() -> list[Path]:
    """List the macro files, without editors' leftovers such as a dangling link `.#NAME.py`."""
    return sorted(path for path in macro_folder().glob("[!.]*.py") if path.is_file())


def macro_path(name: str) -> Path:
    """Validate a macro's name and return the path of its file, which need not exist."""
    if not _NAME.fullmatch(name):
        raise ConfigError(
            f"{name[:80]!r} cannot name a macro. Use up to 56 letters, digits, - and _."
        )
    return macro_folder() / f"{name}.py"


def account_path(name: str) -> Path:
    """Return the path of the file that says where a recorded macro's values come from."""
    return macro_path(name).with_suffix(".values.json")


def read_macro(name: str) -> Macro:
    path = macro_path(name)
    try:
        with path.open(encoding="utf-8-sig") as file:
            return parse_macro(name, file.read(MAX_CODE_CHARACTERS + 1))
    except FileNotFoundError:
        raise _not_found_error(name) from None
    except (OSError, UnicodeDecodeError, VagusError) as error:
        raise ConfigError(f"{path}: {error}") from None


def write_macro(name: str, code: str, *, replace: bool = False) -> Path:
    """Validate a macro, save it atomically, and return its path."""
    path = macro_path(name)
    parse_macro(name, code)
    if path.exists() and not replace:
        raise ConfigError(f'There is a macro "{name}" already, in {path}. Choose another name.')
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, code.encode())
    except OSError as error:
        raise VagusError(f"Could not write {path}: {error.strerror}.") from error
    return path


def remove_macro(name: str) -> None:
    path = macro_path(name)
    try:
        path.unlink()
        account_path(name).unlink(missing_ok=True)
    except FileNotFoundError:
        raise _not_found_error(name) from None
    except OSError as error:
        raise VagusError(f"Could not remove {path}: {error.strerror}.") from error


def _not_found_error(name: str) -> ConfigError:
    return ConfigError(f'There is no macro "{name}". `vagus macro list` lists them.')


def check_macros() -> tuple[list[Macro], dict[str, str]]:
    """Return the macros that can be read, and what is wrong with each of the others."""
    macros, broken = [], {}
    for path in macro_files():
        try:
            macros.append(read_macro(path.stem))
        except VagusError as error:
            broken[path.stem] = str(error)
    return macros, broken


def unchecked_warning(macro: Macro) -> str:
    """Return a warning for a macro that was recorded with no checks, or else an empty string."""
    module = parse_program(macro.code)
    run = re.search(r"^Recorded from run (\w+)\.$", ast.get_docstring(module) or "", re.MULTILINE)
    if not run or _read_constants(module).get("CHECKED"):
        return ""
    parameters = "".join(
        " --param " + shlex.quote(f"{name}={schema.get('default', 'VALUE')}")
        for name, schema in macro.parameters["properties"].items()
    )
    return (
        f'Macro "{macro.name}" was saved by Vagus 0.1.0 and lacks the checks, so a replay may '
        "repeat old values. To add them: "
        f"vagus macro save {run[1]} {macro.name}{parameters} --force"
    )


def parse_macro(name: str, code: str) -> Macro:
    """Validate a macro's code and read its description and parameters, without running it."""
    module = parse_program(code)
    main = find_main(module)
    if main is None:
        raise VagusError("it must define main(), whose parameters are the macro's.")
    if calls_main(module):
        raise VagusError("it must not call main() itself, or it would do everything twice.")
    constants = _read_constants(module)
    if constants.get("FORMAT", FORMAT) != FORMAT:
        raise VagusError("it is in a newer format than this Vagus reads. Upgrade Vagus.")
    schemas = stated if isinstance(stated := constants.get("SCHEMAS"), dict) else {}
    description = ast.get_docstring(module) or ast.get_docstring(main) or f"The macro {name}."
    return Macro(
        name,
        code,
        description.partition("\n\n")[0].encode(errors="replace").decode(),
        _parameters_schema(main.args),
        {str(tool): str(each) for tool, each in schemas.items()},
    )


def parse_program(code: str) -> ast.Module:
    """Parse Python code, raising `VagusError` if it is too long or not valid."""
    if len(code) > MAX_CODE_CHARACTERS:
        raise VagusError(f"the program is over {MAX_CODE_CHARACTERS:,} characters.")
    try:
        return ast.parse(code)
    except SyntaxError as error:
        raise VagusError(f"line {error.lineno}: {error.msg}.") from None
    except (ValueError, RecursionError, MemoryError):
        raise VagusError("the program is nested too deeply, or is not text.") from None


def find_main(module: ast.Module) -> _Function | None:
    """Return the module's last top-level definition of `main`, if it has one."""
    functions = (node for node in reversed(module.body) if isinstance(node, _Function))
    return next((function for function in functions if function.name == "main"), None)


def calls_main(module: ast.Module) -> bool:
    """Return whether the program calls `main` itself, so that calling it again would act twice."""
    statements = (node for node in module.body if not isinstance(node, _Function))
    names = (node for each in statements for node in ast.walk(each) if isinstance(node, ast.Name))
    return any(name.id == "main" for name in names)


def _read_constants(module: ast.Module) -> Json:
    found: Json = {}
    for node in module.body:
        match node:
            case ast.Assign(targets=[ast.Name(id="FORMAT" | "SCHEMAS" | "CHECKED" as name)]):
                found[name] = _literal_or_none(node.value)
    return found


def _parameters_schema(signature: ast.arguments) -> Json:
    """Build the JSON Schema of `main`'s parameters from their annotations and defaults."""
    unset = [None] * (len(signature.args) - len(signature.defaults))
    defaults = [*unset, *signature.defaults, *signature.kw_defaults]
    properties, required = {}, []
    for parameter, default in zip(signature.args + signature.kwonlyargs, defaults, strict=False):
        value = _literal_or_none(default) if default else None
        type_name = (
            ast.unparse(parameter.annotation) if parameter.annotation else type(value).__name__
        )
        kind = _JSON_TYPES.get(re.split(r"\W", type_name)[0])
        schema: Json = {"type": kind} if kind else {}
        if default is None:
            required.append(parameter.arg)
        elif isinstance(value, str | int | float):
            schema["default"] = value
        properties[parameter.arg] = schema
    closed = {"required": required, "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


def _literal_or_none(node: ast.expr) -> Any:
    with suppress(ValueError, TypeError):
        return ast.literal_eval(node)
    return None
