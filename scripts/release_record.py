"""Records what later releases must keep: python -m scripts.release_record

It writes this version's public surface, its documents, formats and tools, and a home that it has
used on each engine, to `tests/release/`. It needs what `scripts/test --full` installs.
"""

import argparse
import asyncio
import dataclasses
import inspect
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import vagus
from scripts.command_reference import arguments, every_command
from scripts.config_reference import editor_schema
from scripts.release_formats import formats, paused_run
from scripts.release_homes import record_homes
from tests.support.bundled import Bundled
from tests.support.command import VAGUS
from vagus.runs.conversation import RunOptions
from vagus.server.api.app import endpoints
from vagus.server.api.openapi import api_document
from vagus.toolbox import SERVERS

ROOT = Path(__file__).parents[1]
RECORDS = ROOT / "tests" / "release"
TOOLS = RECORDS / "tools"

_HOST = "from_config run stream conversation call read prompt tools search_tools resources prompts"


def surface() -> list[str]:
    """One line for each name, argument, flag, route and config key that a program may use."""
    return sorted({*_python(), *_commands(), *_routes(), *_config_keys()})


def _python() -> Iterator[str]:
    functions = {"run": vagus.run, "Gateway": vagus.Gateway, "Tool": vagus.Tool}
    functions |= {f"Host.{name}": getattr(vagus.Host, name) for name in _HOST.split()}
    functions |= {
        f"Conversation.{name}": getattr(vagus.Conversation, name) for name in ("run", "stream")
    }
    for name, function in functions.items():
        for place, each in enumerate(inspect.signature(function).parameters.values()):
            position = f" at {place}" if each.kind is each.POSITIONAL_OR_KEYWORD else ""
            yield f"python {name}({each.name}{position})"
    yield from (f"python run option {name}" for name in RunOptions.__annotations__)
    for name in vagus.__all__:
        yield f"python {name}"
        value = getattr(vagus, name)
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        names = getattr(value, "__struct_fields__", [field.name for field in fields])
        yield from (f"python {name}.{field}" for field in names)
    for event in vagus.Event.__args__:
        tag = event.__struct_config__.tag
        yield from (f"event {tag}.{field}" for field in event.__struct_fields__)


def _commands() -> Iterator[str]:
    for group in every_command().values():
        for name, app in group:
            flags = (flag for names in arguments(app) for flag in names.split(", "))
            yield f"command {name}"
            yield from (f"command {name} {flag}" for flag in flags if flag.startswith("-"))


def _routes() -> Iterator[str]:
    return (f"route {each.method} {each.path}" for each in endpoints)


def _config_keys() -> Iterator[str]:
    schema = json.loads((ROOT / "docs" / "vagus.schema.json").read_text(encoding="utf-8"))
    for name, section in {"file": schema, **schema["$defs"]}.items():
        yield from (f"config {name}.{key}" for key in section.get("properties", ()))


def documents() -> dict[str, object]:
    """The JSON documents that a release promises, by file name."""
    return {
        "openapi.json": json.loads(json.dumps(api_document(endpoints))),
        "config.schema.json": json.loads(json.dumps(editor_schema())),
        "formats.json": formats(),
    }


async def bundled_tools() -> dict[str, object]:
    """The schemas of each bundled tool, by its name."""
    schemas = {}
    for name in SERVERS:
        async with Bundled(name).client() as client:
            for tool in (await client.list_tools()).tools:
                shapes = {"input": tool.input_schema, "output": tool.output_schema}
                schemas[f"{name}__{tool.name}"] = shapes
    return schemas


def _write_documents(record: Path) -> None:
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
        os.environ["VAGUS_HOME"] = home
        values = {record / name: each for name, each in documents().items()}
        values[record / "paused-run.json"] = paused_run(Path(folder))
        values[TOOLS / f"{record.name}.json"] = asyncio.run(bundled_tools())
    texts = {path: json.dumps(each, indent=1, ensure_ascii=False) for path, each in values.items()}
    record.mkdir(exist_ok=True)
    for path, text in (texts | {record / "surface.txt": "\n".join(surface())}).items():
        path.write_text(text + "\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--again", action="store_true", help="only before this version is released")
    parser.add_argument("--keep-homes", action="store_true", help="record only the documents")
    options, record = parser.parse_args(), RECORDS / vagus.__version__
    if record.exists() and not options.again:
        raise SystemExit(f"{record.name} has a record. If it is not released yet, add --again.")
    _write_documents(record)
    if not options.keep_homes:
        asyncio.run(record_homes(VAGUS, replace=True))


if __name__ == "__main__":
    main()
