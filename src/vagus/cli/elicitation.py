"""The terminal prompts for a server's elicitation request: a form, or a page to open."""

import webbrowser
from typing import Any
from urllib.parse import urlsplit

import msgspec

from vagus.cli.output import escape_controls, note
from vagus.cli.user_input import NO_WORDS, YES_WORDS, ask, confirm
from vagus.protocol.arguments import ArgumentValidator, InvalidArguments
from vagus.protocol.result import Json


class _Request(msgspec.Struct, rename="camel"):
    message: str = ""
    mode: str = "form"
    url: str = ""
    requested_schema: Json = {}


async def ask_elicitation(server: str, params: Json) -> Json:
    """Put a server's request to the user, and return the MCP `ElicitResult`."""
    try:
        request = msgspec.convert(params, _Request)
        fields = msgspec.convert(request.requested_schema.get("properties", {}), dict[str, Json])
    except msgspec.ValidationError as error:
        note(f'Server "{server}" sent a malformed request for input: {error}.', "red")
        return {"action": "cancel"}
    note(f'\n? Server "{server}" asks: {request.message}', "bold")
    if request.mode == "url":
        return await _ask_to_open(request.url)
    if not fields:
        agreed = await confirm("Agree?")
        return {"action": "accept", "content": {}} if agreed else {"action": "decline"}

    note("  Ctrl-D declines.")
    content: Json = {}
    required = request.requested_schema.get("required") or ()
    try:
        for name, schema in fields.items():
            content |= await _ask_field(name, schema, required=name in required)
    except EOFError:
        return {"action": "decline"}
    return {"action": "accept", "content": content}


async def _ask_to_open(url: str) -> Json:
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


async def _ask_field(name: str, schema: Json, *, required: bool) -> Json:
    """Prompt until the field is valid, and return `{name: value}`, or `{}` if it is skipped.

    Raises EOFError at Ctrl-D.
    """
    validator = ArgumentValidator({"type": "object", "properties": {name: schema}})
    if description := schema.get("description"):
        note(f"  {description}")
    default = f" [{schema['default']}]" if "default" in schema else ""
    label = escape_controls(f"{schema.get('title') or name}{_format_hint(schema)}{default}: ")
    while (text := await ask(label)) is not None:
        if not text.strip() and "default" in schema:
            return {name: schema["default"]}
        if not text.strip() and not required:
            return {}
        try:
            if text.strip():
                return validator.check({name: _parse_value(text.strip(), schema)}, coerce=True)
        except InvalidArguments as error:
            note(f"  {error}", "red")
    raise EOFError


def _format_hint(schema: Json) -> str:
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


def _parse_value(text: str, schema: Json) -> Any:
    if schema.get("type") == "array":
        return [item.strip() for item in text.replace("，", ",").split(",")]
    if schema.get("type") == "boolean" and text.lower() in (*YES_WORDS, *NO_WORDS):
        return text.lower() in YES_WORDS
    return text
