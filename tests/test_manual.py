import re
from pathlib import Path

import pytest

from scripts import command_reference

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")])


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


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
