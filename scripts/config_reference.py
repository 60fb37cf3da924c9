"""Writes the config reference and the JSON Schema for editors: python -m scripts.config_reference

Both come from the config's own types. A key's description is the comment on or above its field.
"""

import inspect
import json
import re
from pathlib import Path

import msgspec

from vagus.config.entries import EndpointKeys
from vagus.config.sections import Section
from vagus.config.servers import ServerOptions
from vagus.config.settings import Settings

DOCS = Path(__file__).parents[1] / "docs"

INTRODUCTION = """\
# Config reference

    vagus doctor

checks your config. This page lists every key in Vagus's own spelling; [config](config.md) explains
files, variables and other hosts' spellings. It and [vagus.schema.json](vagus.schema.json) are
written by `python -m scripts.config_reference`, from the types in `src/vagus/config/`.
"""

_FIELD = re.compile(r"((?:^    # .*\n)*)^    (\w+): .*?(?:  # (.*))?$", re.MULTILINE)
_TEXT = {"type": "string"}
_ENV_FILE = {
    "anyOf": [_TEXT, {"type": "array", "items": _TEXT}],
    "description": "Files of `NAME=VALUE` lines, for `${NAME}`.",
}


def described(kind: type[Section], schema: dict) -> dict:
    comments = {
        name: " ".join(f"{above} {beside}".replace("#", " ").split())
        for above, name, beside in _FIELD.findall(inspect.getsource(kind))
    }
    for field in msgspec.structs.fields(kind):
        key = schema["properties"][field.encode_name]
        if comment := comments[field.name].replace("None:", "unset:").replace("False:", "`false`:"):
            comment = comment.replace(". unset:", ". Unset:").rstrip(".")
            key["description"] = f"{comment[0].upper()}{comment[1:]}."
        if isinstance(field.default, Section) or key.get("default") in (None, "", [], (), {}):
            key.pop("default", None)
    return schema


def editor_schema() -> dict:
    _, definitions = msgspec.json.schema_components([Settings, EndpointKeys, ServerOptions])
    for kind in Section.__subclasses__():
        if kind.__name__ in definitions:
            described(kind, definitions[kind.__name__])
    top, where, options = map(definitions.pop, ("Settings", "EndpointKeys", "ServerOptions"))

    # What the reader takes before it converts: see `layer` and `entries`.
    server = where["properties"] | options["properties"]
    server["sandbox"]["anyOf"] = [{"type": "boolean"}, {"$ref": "#/$defs/Sandbox"}]
    server["env"]["additionalProperties"] = {"type": ["string", "number", "boolean"]}
    server["envFile"] = _ENV_FILE | {"description": "Files of `NAME=VALUE` lines, for the program."}
    server["disabled"] = {"type": "boolean", "default": False, "description": "Leave it out."}
    for holder in (top, definitions["Profile"]):
        model = holder["properties"]["model"]
        model.pop("$ref", None)
        model["anyOf"] = [_TEXT, {"$ref": "#/$defs/ModelConfig"}]
    servers = {
        "type": "object",
        "additionalProperties": {"$ref": "#/$defs/Server"},
        "description": "By name. Each has one of `command`, `url`, `builtin` and `openapi`.",
    }
    closed = {"type": "object", "additionalProperties": False}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "vagus.json",
        "allowComments": True,
        "allowTrailingCommas": True,
        **closed,
        "properties": {
            "$schema": _TEXT | {"description": "This schema, for an editor."},
            "mcpServers": servers,
            **top["properties"],
            "envFile": _ENV_FILE,
            "inputs": {"type": "array", "description": "VS Code's, for `${input:ID}`."},
        },
        "$defs": {"Server": closed | {"properties": server}, **definitions},
    }


def type_name(schema: dict) -> str:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if "anyOf" in schema:
        return " or ".join(type_name(each) for each in schema["anyOf"] if each != {"type": "null"})
    if "enum" in schema:
        choices = (choice for choice in schema["enum"] if choice is not None)
        return ", ".join(f"`{json.dumps(choice)}`" for choice in choices)
    if schema.get("items"):
        return f"list of {type_name(schema['items'])}"
    if schema.get("additionalProperties"):
        return f"map of {type_name(schema['additionalProperties'])}"
    kind = schema.get("type", "any")
    return kind if isinstance(kind, str) else kind[0]


def table(title: str, schema: dict) -> str:
    lines = [f"## {title}", "", "| Key | Type | Default | Meaning |", "|---|---|---|---|"]
    for name, key in schema["properties"].items():
        default = f"`{json.dumps(key['default'])}`" if "default" in key else ""
        default = "required" if name in schema.get("required", ()) else default
        lines.append(f"| `{name}` | {type_name(key)} | {default} | {key.get('description', '')} |")
    return "\n".join(lines) + "\n"


def generated() -> dict[Path, str]:
    schema = editor_schema()
    tables = [table("Top level", schema), *(table(*each) for each in schema["$defs"].items())]
    return {
        DOCS / "vagus.schema.json": json.dumps(schema, indent=2, ensure_ascii=False) + "\n",
        DOCS / "config-reference.md": "\n".join([INTRODUCTION, *tables]),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8", newline="\n")
