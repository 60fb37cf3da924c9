import re
import shlex
from itertools import takewhile
from pathlib import Path

import pyjson5
import pytest

from scripts import command_reference
from vagus.cli.dispatch import build_app
from vagus.config.loading import load_config

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")])


def code_blocks(page, *languages):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [block for language, block in blocks if language in languages]


def test_the_command_reference_matches_the_code():
    page = command_reference.PAGE.read_text(encoding="utf-8")
    assert page == command_reference.generated(), "Run: python -m scripts.command_reference"


def test_every_command_takes_a_config_file():
    groups = command_reference.every_command().values()
    commands = {name: command_reference.arguments(app) for group in groups for name, app in group}
    assert [name for name, arguments in commands.items() if "--config" not in arguments] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_to_sections_lead_to_a_heading(page):
    def anchors(file):
        headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

    links = re.findall(r"\]\(([\w./-]*)#([^)]+)\)", page.read_text(encoding="utf-8"))
    targets = [(page.parent / name if name else page, anchor) for name, anchor in links]
    assert [(file.name, anchor) for file, anchor in targets if anchor not in anchors(file)] == []


@pytest.mark.full
def test_each_command_that_a_page_shows_is_one_that_vagus_takes():
    app = build_app()
    text = "".join(block for page in PAGES for block in code_blocks(page, "sh", "console"))
    # A command goes on past a backslash, and within single quotes.
    command = r"""^(?:\$ )?(?:scripts/)?vagus (?!--)((?:"[^"]*"|'[^']*'|\\\n|[^#\n])*)"""
    lines = re.findall(command, text, re.MULTILINE)
    assert len(lines) > 100
    for line in lines:
        words = shlex.split(line.replace("\\\n", ""))
        own = takewhile(lambda word: word not in ("|", "<", ">", "&"), words)
        app.parse_args(list(own), exit_on_error=False)


def test_each_config_that_a_page_shows_loads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").touch()
    blocks = [block for page in PAGES for block in code_blocks(page, "json", "jsonc")]
    assert len(blocks) > 40
    for block in blocks:
        text = re.sub(r"\$\{[\w:]+\}", "value", block)
        config = pyjson5.loads(text if text.startswith("{") else f"{{{text}}}")
        if "options" in config:  # a part of a bundled server's entry
            config = {"builtin": "mail"} | config
        if config.keys() & {"command", "builtin"}:
            config = {"mcpServers": {"example": config}}
        loaded = load_config(config)
        assert (loaded.broken, loaded.warnings) == ({}, ()), block


def test_the_architecture_names_files_and_symbols_that_exist():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    for path, symbol in re.findall(r"`([\w/]+\.(?:py|js))`(?:, `([\w.]+)` \|)?", page):
        file = ROOT / (path if path.startswith("tests/") else f"src/vagus/{path}")
        name = symbol.rpartition(".")[2]
        defined = rf"(def|class) {name}\b|^{name} ="
        assert file.exists(), path
        assert name in ("", "py") or re.search(defined, file.read_text("utf-8"), re.M), symbol


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
