"""A server's own question, asked in the terminal: a form, or a page to open."""

import webbrowser
from typing import Any
from urllib.parse import urlsplit

import msgspec

from vagus.cli.output import escape_controls, note
from vagus.cli.user_input import YES, ask, confirm
from vagus.protocol.arguments import ArgumentValidator, InvalidArguments
from vagus.protocol.result import Json


class _Request(msgspec.Struct, rename="camel"):
    message: str = ""
    mode: str = "form"
    url: str = ""
    requested_schema: Json = {}


async def ask_elicitation(server: str, params: Json) -> Json:
    try:
        request = msgspec.convert(params, _Request)
        fields = msgspec.convert(request.requested_schema.get("properties", {}), dict[str, Json])
    except msgspec.ValidationError as error:
        note(f'Server "{server}" asked a malformed question: {error}.', "red")
        return {"action": "cancel"}
    note(f'\n? Server "{server}" asks: {request.message}', "bold")
    if request.mode == "url":
        return await _visit(request.url)
    if not fields:
        agreed = await confirm("Agree?")
        return {"action": "accept", "content": {}} if agreed else {"action": "decline"}

    note("  Ctrl-D declines.")
    content: Json = {}
    required = request.requested_schema.get("required") or ()
    try:
        for name, schema in fields.items():
            content |= await _field(name, schema, required=name in required)
    except EOFError:
        return {"action": "decline"}
    return {"action": "accept", "content": content}


async def _visit(url: str) -> Json:
    parts = urlsplit(url)
    note(f"  {url}", "cyan")
    if parts.scheme not in ("http", "https"):
        note("  That is not a web address, so it is not opened.", "red")
        return {"action": "decline"}
    if not await confirm(f"Open this page on {ascii(parts.hostname)[1:-1]}?"):
        return {"action": "decline"}
    webbrowser.open(url)
    await ask("Press Enter when you have finished there. ")
    return {"action": "accept"}


async def _field(name: str, schema: Json, *, required: bool) -> Json:
    check = ArgumentValidator({"type": "object", "properties": {name: schema}})
    if description := schema.get("description"):
        note(f"  {description}")
    default = f" [{schema['default']}]" if "default" in schema else ""
    label = escape_controls(f"{schema.get('title') or name}{_hint(schema)}{default}: ")
    while (text := await ask(label)) is not None:
        if not text.strip() and "default" in schema:
            return {name: schema["default"]}
        if not text.strip() and not required:
            return {}
        try:
            if text.strip():
                return check.check({name: _value(text.strip(), schema)}, coerce=True)
        except InvalidArguments as error:
            note(f"  {error}", "red")
    raise EOFError


def _hint(schema: Json) -> str:
    if schema.get("type") == "boolean":
        return " (y/n)"
    many = schema.get("type") == "array"
    choices = _choices(schema.get("items") if many else schema)
    return f" ({'any of ' if many else ''}{', '.join(choices)})" if choices else ""


def _choices(schema: Any) -> list[str]:
    match schema:
        case {"enum": list(values)}:
            return [str(value) for value in values]
        case {"oneOf": list(options)} | {"anyOf": list(options)}:
            return [str(option.get("const")) for option in options if isinstance(option, dict)]
    return []


def _value(text: str, schema: Json) -> Any:
    if schema.get("type") == "array":
        return [item.strip() for item in text.replace("，", ",").split(",")]
    if schema.get("type") == "boolean" and text.lower() in (*YES, "n", "no", "否"):
        return text.lower() in YES
    return text
