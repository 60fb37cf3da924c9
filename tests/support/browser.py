"""The browser preset, and a small site with a form."""

import os
import re

from tests.support.programs import NODE_BIN, program
from tests.support.scripted_model import call
from vagus.cli.manage.presets import preset_entry

TOTALS = {"北京": 1200, "上海": 3400}
HTML = {"Content-Type": "text/html; charset=utf-8"}


async def browser_entry():
    """What `vagus add browser` writes. Its server is installed already, so npx need not run."""
    entry = await preset_entry("browser", form=None)
    env = {"PATH": f"{NODE_BIN}{os.pathsep}{os.environ['PATH']}"}
    return entry | {"command": program("playwright-mcp"), "args": entry["args"][2:], "env": env}


def portal(more=""):
    """An answer for `serving`: a form, with `more` below it, that gives a city's total."""

    def answer(_path, query, _headers):
        total = TOTALS.get(query.get("city"))
        heading = f"<script>document.write('<h1>Total: ' + {total} + '</h1>')</script>"
        form = "<form><label>City <input name=city></label><button>Query</button></form>"
        return 200, f"{heading if total else ''}{form}{more}".encode(), HTML

    return answer


def browser(action, **arguments):
    return call(f"browser__browser_{action}", **arguments)


def reference(text, label):
    """The reference of the last element in some snapshots that is described as `label`."""
    return re.findall(rf"{label}[^\n]*?\[ref=(\w+)\]", text)[-1]
