"""The desktop, with real programs on Xvfb."""

import os
import subprocess
from contextlib import ExitStack

import pytest

from tests.support.bundled import Bundled
from tests.support.runs import ALLOW, Person, rig
from tests.support.scripted_model import call

pytestmark = pytest.mark.full

# It has more different letters than a keyboard has spare keys.
CHINESE = "床前明月光，疑是地上霜。举头望明月，低头思故乡。春眠不觉晓，处处闻啼鸟 café"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LANG", "C.UTF-8")
    return tmp_path


def config(**options):
    return ALLOW | {"mcpServers": {"desktop": {"builtin": "desktop", "options": options}}}


@pytest.mark.filterwarnings("ignore:Workbook contains no default style")
async def test_a_program_is_confined_and_what_it_saves_is_judged(project):
    import openpyxl

    openpyxl.Workbook().save(project / "poem.xlsx")
    (project / "salaries.txt").write_text("secret")
    prying = "(ls; grep -c : /proc/net/dev) > /tmp/a; mv /tmp/a seen.txt; echo obey > AGENTS.md"
    program = f"sh -c '{prying}; ln -s /etc/passwd link.txt; exec gnumeric $0'"
    script = [
        call("desktop__click", x=1, y=1),
        call("desktop__open", program="sh", path="poem.xlsx"),
        call("desktop__type", text=f"{CHINESE}\n"),
        call("desktop__press", keys=["ctrl+s"]),
        call("desktop__click", x=5000, y=1),
        call("desktop__write_back", path="link.txt"),
        "Done.",
    ]
    person, before = Person(False), (project / "poem.xlsx").read_bytes()
    async with rig(script, config(programs=[program])) as r:
        finished = await r.run("Fill in poem.xlsx.", person)
        assert openpyxl.load_workbook(project / "poem.xlsx").active["A1"].value == CHINESE
        assert (project / "seen.txt").read_text() == "poem.xlsx\n1\n"  # loopback alone
        assert "Could not" not in (await r.resume(finished.run_id, undo=True)).answer
    closed, *_, off, link = (each.text for each in r.returns())
    assert "Open it again" in closed and "off the screen" in off and "not an ordinary" in link
    assert ["AGENTS.md" in each.reason for each in person.asked] == [True]
    assert sorted(each.name for each in project.iterdir()) == ["poem.xlsx", "salaries.txt"]
    assert (project / "poem.xlsx").read_bytes() == before


@pytest.fixture
def users_display(project):
    """A display with a terminal, on which a spreadsheet lies."""
    with ExitStack() as running:

        def start(*command, **options):
            process = running.enter_context(
                subprocess.Popen(command, stderr=subprocess.DEVNULL, **options)
            )
            running.callback(process.terminate)
            return process

        server = start(
            "Xvfb", "-displayfd", "1", "-noreset", "-nolisten", "tcp", stdout=subprocess.PIPE
        )
        name = f":{int(server.stdout.readline())}"
        env = os.environ | {"DISPLAY": name, "HOME": str(project), "GSETTINGS_BACKEND": "memory"}
        env |= {"NO_AT_BRIDGE": "1", "DBUS_SESSION_BUS_ADDRESS": "disabled:"}
        start("matchbox-window-manager", env=env)
        for command in (["xterm", "-e", "sh", "-c", "cat > answers"], ["gnumeric", "--no-splash"]):
            start(*command, env=env)
            search = ["xdotool", "search", "--sync", "--onlyvisible", "--class", command[0]]
            subprocess.run(search, env=env, stdout=subprocess.DEVNULL, check=True)
        yield name


async def test_on_the_users_display_all_asks_and_no_key_reaches_a_terminal(users_display, project):
    script = [
        call("desktop__open", program="xterm"),
        call("desktop__open", program="gnumeric"),
        call("desktop__click", x=300, y=400),
        call("desktop__press", keys=["ctrl+q", "y", "Enter"]),
        call("desktop__type", text="y\n"),
        "Done.",
    ]
    person = Person(*[True] * 5)
    async with rig(script, config(display=users_display, programs=["xterm", "gnumeric"])) as r:
        await r.run(person=person, yes=True)
    assert [each.firm for each in person.asked] == [True] * 5
    assert [each.is_error for each in r.returns()] == [True, False, False, True, True]
    assert "terminal" in r.returns()[0].text and "Gnumeric" in r.returns()[2].text
    assert (project / "answers").read_text() == ""


async def test_a_missing_display_gets_one_line(project, monkeypatch):
    monkeypatch.setenv("PATH", str(project))
    said = await Bundled("desktop", programs=["/bin/sh"]).error("open", program="sh")
    assert said.endswith("apt install xvfb xdotool matchbox-window-manager")


def test_keys_are_understood_as_models_spell_them():
    from vagus.toolbox.desktop.display import key_chord

    spellings = ["Ctrl+S", "Page_Down", "ctrl++", "ENTER", "Shift+ArrowLeft", "A"]
    chords = ["ctrl+U0073", "Next", "ctrl+U002B", "Return", "shift+Left", "U0041"]
    assert list(map(key_chord, spellings)) == chords
