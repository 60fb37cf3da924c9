"""Writes the command reference from the code: python -m scripts.command_reference"""

from collections.abc import Iterator
from pathlib import Path

from cyclopts import App, Parameter

from vagus.cli.dispatch import COMMANDS, build_app

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"

INTRODUCTION = """\
# Commands

```sh
vagus --help
```

In a clone, `scripts/vagus` is the command, and `scripts/vagus --install EXTRA` adds an optional
feature. Every command takes `--config FILE`, which makes that file the only one read. `--debug`
shows an error's traceback. Results go to stdout, and everything else to stderr. This page is
written by `python -m scripts.command_reference`.

| Exit status | Meaning |
|---|---|
| 0 | Done |
| 1 | Failed |
| 2 | Wrong usage or config |
| 3 | Paused, and waiting for a person |
| 130 | Interrupted by Ctrl-C. Another signal gives 128 plus its number. |
"""


def commands(app: App, name: str) -> Iterator[tuple[str, App]]:
    """The command itself, if it does something, and each command below it."""
    if app.default_command:
        yield name, app
    for word in app:
        if not word.startswith("-"):
            yield from commands(app[word], f"{name} {word}")


def every_command() -> dict[str, list[tuple[str, App]]]:
    root = build_app()
    return {
        title: [found for name in group for found in commands(root[name], name)]
        for title, group in COMMANDS.items()
    }


def arguments(app: App) -> dict[str, str]:
    """From each argument's name, as it is typed, to its help."""
    return {
        ", ".join(each.names): each.parameter.help or ", ".join(each.get_choices() or ())
        for each in app.assemble_argument_collection(default_parameter=Parameter(negative=()))
        if each.show
    }


def generated() -> str:
    blocks = [INTRODUCTION.strip()]
    for title, group in every_command().items():
        blocks.append(f"## {title}")
        for name, app in group:
            blocks += [f"### `vagus {name}`", app.help.strip().partition("\n\n")[0]]
            rows = [
                f"| `{argument}` | {text.replace('|', '&#124;')} |"
                for argument, text in arguments(app).items()
                if argument != "--config"
            ]
            if rows:
                blocks.append("\n".join(["| Argument | |", "|---|---|", *rows]))
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(generated(), encoding="utf-8")
