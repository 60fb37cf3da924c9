"""Types the tutorial's commands into a shell, and compares what appears with the page.

Every `console` block is run. Only two things are substituted: the installed `vagus` stands in for
the install step, and a scripted model for the embedded one.
"""

import json
import os
import re
from pathlib import Path

import pexpect
import pytest

from tests.support.command import VAGUS
from tests.support.scripted_model import ScriptedServer, call

pytestmark = pytest.mark.full

PAGE = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"^```(\w*)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)

MODEL_REPLIES = [
    call("files__read_file", path="notes.txt"),
    "The launch is on 14 March, in Lisbon.",
    call(
        "mail__send",
        to=["ann@example.com"],
        subject="Launch Date",
        body="The launch is on 14 March.",
    ),
    "The email is saved as a draft. You need to open it and send it.",
    call("files__read_file", path="notes.txt"),
    call("files__write_file", path="date.txt", content="14 March, in Lisbon"),
    "The launch date is 14 March, in Lisbon. I saved that to date.txt.",
]

HOME_ON_PAGE = "/home/ann"
SHELL_PROMPT = "<ready>"
APPROVAL_PROMPT = "Allow?"
RUN_ID = re.compile(r"\b[0-9a-f]{12}\b")
IDS_AND_TIMES = re.compile(
    rf"{RUN_ID.pattern}|\b[0-9a-f]{{24}}\b|\d{{4}}-\d\d-\d\d \d\d:\d\d|(?<=draft-)[0-9a-f-]+"
)
ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\r")


def commands():
    """Each command on the page, with the output that is shown under it."""
    for language, block in BLOCKS:
        if language == "console":
            for entry in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
                command, _, output = entry.partition("\n")
                yield command, output


def enter(shell, command, answers):
    """Run a command, answer its approval requests, and return what the screen shows."""
    shell.sendline(command)
    screen = ""
    while shell.expect_exact([SHELL_PROMPT, APPROVAL_PROMPT]) == 1:
        assert answers, f"The page does not show this question:\n{shell.before}"
        answer = answers.pop(0)
        screen += f"{shell.before}{APPROVAL_PROMPT} {answer}\n"
        shell.send(f"{answer}\r")
        shell.expect_exact("\n")  # the line is redrawn as it is typed
    return ESCAPES.sub("", screen + shell.before)


@pytest.fixture
def shell(tmp_path):
    vagus_home = tmp_path / ".local" / "share" / "vagus"
    vagus_home.mkdir(parents=True)
    (vagus_home / "vagus.json").write_text(json.dumps({"model": "openai-chat:scripted"}))
    with ScriptedServer(MODEL_REPLIES) as model:
        environment = os.environ | {
            "PATH": f"{Path(VAGUS).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(tmp_path),
            "VAGUS_HOME": str(vagus_home),
            "OPENAI_BASE_URL": model.url,
            "PS1": SHELL_PROMPT,
            "TERM": "dumb",
        }
        with pexpect.spawn(
            "bash --norc --noediting",
            cwd=tmp_path,
            env=environment,
            encoding="utf-8",
            echo=False,
            dimensions=(40, 100),
            timeout=90,
        ) as shell:
            shell.expect_exact(SHELL_PROMPT)
            yield shell


def test_only_the_install_step_is_not_run():
    [skipped] = [block for language, block in BLOCKS if language != "console"]
    assert skipped.endswith("pip install .\n")


def test_each_command_prints_what_the_page_shows(shell, tmp_path):
    real_ids = {}  # by the id on the page: a reader copies theirs from the earlier output
    for command, shown in commands():
        typed = RUN_ID.sub(lambda match: real_ids[match[0]], command)
        answers = re.findall(rf"^{re.escape(APPROVAL_PROMPT)} (.*)$", shown, re.MULTILINE)
        printed = enter(shell, typed, answers).replace(str(tmp_path), HOME_ON_PAGE)
        assert IDS_AND_TIMES.sub("*", printed) == IDS_AND_TIMES.sub("*", shown), command
        real_ids.update(zip(RUN_ID.findall(shown), RUN_ID.findall(printed), strict=True))
