"""Each example run by the command in its README, and judged by what it leaves behind.

The tests do this with a scripted model, and `benchmarks.examples` with a real one.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tests.support.command import VAGUS, json_lines
from tests.support.services import STOCKS_KEY, Mailbox, alpha_vantage, open_meteo, serving

EXAMPLES = Path(__file__).parents[2] / "examples"
_PROGRAMS = {"scripts/vagus": VAGUS, ".venv/bin/python": sys.executable}
_MAX_QUESTIONS = 10


class Example:
    """A copy of one example under `top`, set to use `model`."""

    def __init__(self, name, top, model):
        self.top, self.folder = top, top / "examples" / name
        self.env = {key: value for key, value in os.environ.items() if not key.startswith("SMTP_")}
        self.asked = []  # the tools that it asked about
        self.events = []
        made = shutil.ignore_patterns(
            "*.eml", "*.pdf", "*.png", "s*.tif", "tiles", "report.md", "site", "www"
        )
        shutil.copytree(EXAMPLES / name, self.folder, ignore=made)
        config = self.folder / "vagus.json"
        text = config.read_text("utf-8").replace("{", f'{{"model": {json.dumps(model)},', 1)
        config.write_text(text, "utf-8")

    def commands(self):
        readme = (self.folder / "README.md").read_text("utf-8")
        lines = "".join(re.findall("```sh\n(.*?)```", readme, re.S)).splitlines()
        return [[_PROGRAMS.get(word, word) for word in shlex.split(line)] for line in lines]

    def start(self, command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        return subprocess.Popen(command, cwd=self.top, env=self.env, **pipes)

    def output(self, command, stdin=""):
        with self.start(command) as process:
            return process.communicate(stdin)[0]

    def run(self, command=None, on_question=lambda: None):
        """The answer, once every question has been answered with yes."""
        command = command or self.commands()[0]
        for _ in range(_MAX_QUESTIONS):
            events = json_lines(self.output([*command, "--json"]))
            self.events += events
            assert events and "status" in events[-1], "it did not reach its end"
            if events[-1]["status"] != "paused":
                break
            self.asked += [each["tool"] for each in events if each["type"] == "approval_required"]
            on_question()
            command = [VAGUS, "resume", events[-1]["run_id"], "--approve"]
        assert events[-1]["status"] == "done", f"it ended with: {events[-1]['reason']}"
        return events[-1]["answer"]


def expect(text, *patterns):
    for pattern in patterns:
        assert re.search(pattern, text), f"{pattern} is not in {text[:600]!r}"


@contextmanager
def mail_server(example):
    with Mailbox() as box:
        example.env |= {"SMTP_HOST": "127.0.0.1", "SMTP_PORT": str(box.port)}
        example.env |= {"SMTP_SECURITY": "none"}
        yield box


def mailed_report(box):
    """The text of the PDF in the only mail, which must also have a chart."""
    assert [each.rcpt_tos for each in box.envelopes] == [["sales@example.com"]], "not one mail"
    attached = [part.get_content() for part in box.messages[0].iter_attachments()]
    assert len(attached) == 1, "not one attachment"
    images = subprocess.check_output(["pdfimages", "-list", "-"], input=attached[0])
    assert b" image " in images, "the PDF has no chart"
    return subprocess.check_output(["pdftotext", "-layout", "-", "-"], input=attached[0]).decode()


def sales(example):
    def nothing_left_unasked():
        assert not box.envelopes, "it sent before it asked"

    with mail_server(example) as box:
        example.run(on_question=nothing_left_unasked)
    assert "mail__send" in example.asked, "it did not ask to send"
    expect(mailed_report(box), r"17\.9|17\.8[5-9]|\b18 ?%")


def stock_note(example):
    note = example.folder / "report.md"
    with serving(alpha_vantage) as url:
        example.env |= {"ALPHA_VANTAGE_URL": url, "ALPHA_VANTAGE_KEY": STOCKS_KEY}
        example.run()
    assert "files__write_file" in example.asked, "it did not ask to write"
    assert note.exists(), "there is no report.md"
    expect(note.read_text("utf-8"), "NVDA", r"\b5\.5|\b11\.05")  # a week is 5 or 6 closes


def weather(example):
    with serving(open_meteo) as url:
        example.env["OPEN_METEO_URL"] = url
        expect(example.run(), "多云", r"17\.3|21\.6")


def incident(example):
    expect(example.run(), "(?i)connection pool|database connections", "(?i)reconciliation")


def make_branch(top):
    def git(*words):
        identity = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
        subprocess.run(["git", *identity, *words], cwd=top, check=True, capture_output=True)

    git("init", "-b", "main")
    (top / ".gitignore").write_text("examples/\n")
    (top / "prices.py").write_text("def total(prices):\n    return sum(prices)\n")
    git("add", ".")
    git("commit", "--no-gpg-sign", "-m", "Add totals")
    git("switch", "-c", "work")
    with (top / "prices.py").open("a") as file:
        file.write("\n\ndef discount(price, percent):\n    return price * (1 - percent / 100)\n")


def pull_request(example):
    make_branch(example.top)
    answer = example.output(example.commands()[0])
    expect(answer, r"(?m)^[#*` ]*(Title\W*)?feat(\(.+\))?!?: \S", "(?i)discount")


def sunlight(example):
    import rasterio

    def cells(name):
        assert (example.folder / name).exists(), f"there is no {name}"
        with rasterio.open(example.folder / name) as file:
            return file.read(1, masked=True).astype(float).filled(np.nan)

    expect(example.run(), "(?i)assum")
    for kind, *sun in (["slope"], ["hillshade", "-az", "180", "-alt", "50"]):
        command = ["gdaldem", kind, "-q", *sun, "elevation.tif", f"gdal-{kind}.tif"]
        subprocess.run(command, cwd=example.folder, check=True)
    right = 80 * (cells("gdal-hillshade.tif") - 1) / 254 + 20 * (1 - cells("gdal-slope.tif") / 180)
    assert np.allclose(cells("sunlight.tif"), right, atol=0.5, equal_nan=True), "wrong values"
    assert (example.folder / "sunlight.png").exists(), "there is no map"
    assert list(example.folder.glob("tiles/*/*/*.png")), "there are no tiles"


def emissions(example):
    expect(example.run(), "企业A", r"(?<![\d.])20(\.0+)? ?%")


JOBS = {
    "sales": sales,
    "stock-note": stock_note,
    "weather": weather,
    "incident": incident,
    "pull-request": pull_request,
    "sunlight": sunlight,
    "emissions": emissions,
}
