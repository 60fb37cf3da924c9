"""Records what later releases must keep: python -m scripts.release_record

It writes this version's public surface, its documents and formats, and a small home that it has
used, to `tests/release/`. A file that is there already is kept. It needs the `knowledge` extra.
"""

import dataclasses
import inspect
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import vagus
from scripts.command_reference import arguments, every_command
from scripts.config_reference import editor_schema
from scripts.release_formats import formats, paused_run
from tests.support.command import vagus as command
from tests.support.command import write_config
from tests.support.scripted_model import ScriptedServer, call
from vagus.runs.conversation import RunOptions
from vagus.server.api.app import endpoints
from vagus.server.api.openapi import api_document

ROOT = Path(__file__).parents[1]
RECORDS = ROOT / "tests" / "release"

SERVERS = {
    "files": {"builtin": "files"},
    "knowledge": {"builtin": "knowledge", "options": {"embeddingModel": False}},
}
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


def use_a_home(folder: Path) -> None:
    """A finished run, a macro made from it, a paused run, a key and an index."""

    def run(*words: object, status: int = 0) -> str:
        done = command(*words, "--config", "vagus.json", cwd=folder)
        if done.returncode != status:
            raise SystemExit(done.stderr)
        return done.stdout

    script = [
        call("files__write_file", path="Beijing.txt", content="你好, Beijing"),
        "Greeted.",
        call("files__write_file", path="later.txt", content="It waited."),
    ]
    with ScriptedServer(script) as model:
        write_config(folder, model=model.config, mcpServers=SERVERS)
        first = json.loads(run("run", "Greet Beijing", "--yes", "--json").splitlines()[0])
        run("macro", "save", first["run_id"], "greet", "--param", "city=Beijing")
        run("run", "Write later.txt", status=3)
    run("keys", "add", "ana", "--group", "staff")
    run("index", "Beijing.txt")


def documents() -> dict[str, object]:
    """The JSON documents that a release promises, by file name."""
    return {
        "openapi.json": json.loads(json.dumps(api_document(endpoints))),
        "config.schema.json": json.loads(json.dumps(editor_schema())),
        "formats.json": formats(),
    }


@contextmanager
def _new_home() -> Iterator[tuple[Path, Path]]:
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
        os.environ["VAGUS_HOME"] = home
        yield Path(home), Path(folder)


def main() -> None:
    record = RECORDS / vagus.__version__
    record.mkdir(parents=True, exist_ok=True)
    with _new_home() as (_, folder):
        values = documents() | {"paused-run.json": paused_run(folder)}
    texts = {name: json.dumps(each, indent=1, ensure_ascii=False) for name, each in values.items()}
    for name, text in (texts | {"surface.txt": "\n".join(surface())}).items():
        if not (record / name).exists():
            (record / name).write_text(text + "\n", encoding="utf-8")
    if not (record / "home.zip").exists():
        with _new_home() as (home, folder):
            use_a_home(folder)
            shutil.rmtree(home / "logs", ignore_errors=True)
            shutil.make_archive(str(record / "home"), "zip", home)


if __name__ == "__main__":
    main()
