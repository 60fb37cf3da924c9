"""Kill a ten-step run at many points, resume it, and count what was repeated or lost.

    python -m benchmarks.crashes [--points 200] [--seed 1]

Each trial is a real process with a real store and a stdio server that appends to a file. It sends
itself SIGKILL on entering its Nth function of Vagus, in any thread, for a seeded N. When the run
pauses on an unknown outcome, the user looks at the file, and approves only if the line is missing.
"""

import argparse
import asyncio
import itertools
import os
import random
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

import vagus.runs.run  # so that each forked trial need not import it
from tests.support.command import NOTES
from tests.support.runs import ALLOW, Person, rig
from tests.support.scripted_model import call
from vagus.events import Answer
from vagus.models.model import ToolReturn

STEPS = 10
SOURCE = str(Path(vagus.__file__).parent)


def lines(name):
    return Path(name).read_text().split() if Path(name).exists() else []


def note(name, line):
    with Path(name).open("a") as file:
        file.write(f"{line}\n")


def model(request):
    done = sum(isinstance(message, ToolReturn) for message in request.history)
    note("asked.txt", done)
    return call("notes__add", text=str(done)) if done < STEPS else "Done."


class User(Person):
    def show(self, event):
        if event.type in ("reply", "tool_result"):
            note("shown.txt", event.type)

    async def approve(self, question):
        assert "outcome unknown" in question.reason
        note("unknown.txt", question.id)
        return Answer(question.arguments["text"] not in lines("notes.txt"))


async def first_life(fatal_call):
    """Counting begins at the first request to the model, when there is a run to resume."""
    calls = itertools.count()

    def count(frame, event, _):
        counts = armed and event == "call" and frame.f_code.co_filename.startswith(SOURCE)
        if counts and next(calls) == fatal_call:
            os.kill(os.getpid(), signal.SIGKILL)

    def arming(request):
        armed.append(True)
        return model(request)

    armed = []
    threading.setprofile(count)
    sys.setprofile(count)
    async with rig(arming, ALLOW | {"mcpServers": {"notes": NOTES}}) as r:
        await r.run("Add ten notes.", User())
        note("calls.txt", next(calls))


async def second_life():
    async with rig(model, ALLOW | {"mcpServers": {"notes": NOTES}}) as r:
        (record,) = await r.host.store.journal.runs()
        assert (await r.resume(record.id, person=User(), yes=True)).answer == "Done."


def forked(life, *arguments):
    if (child := os.fork()) == 0:
        try:
            asyncio.run(life(*arguments))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def wait_for_servers():
    """One that has lost its client may still be carrying out a call."""
    for pid in lines("started.txt"):
        with suppress(psutil.NoSuchProcess):
            while psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.005)


def trial(fatal_call):
    if forked(first_life, fatal_call) == 0:
        return Counter(calls=int(lines("calls.txt")[0]))
    wait_for_servers()
    replies = lines("shown.txt").count("reply")
    Path("asked.txt").unlink(missing_ok=True)
    failed = forked(second_life)
    notes = lines("notes.txt")
    return Counter(
        kills=1,
        unfinished=failed,
        twice=len(notes) - len(set(notes)),
        lost=STEPS - len(set(notes)),
        asked_again=sum(int(step) < replies for step in lines("asked.txt")),
        unknown=len(lines("unknown.txt")),
    )


def in_new_folder(fatal_call):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["VAGUS_HOME"] = str(Path(folder, "home"))
        return trial(fatal_call)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    length = in_new_folder(None)["calls"]
    total = Counter()
    for point in random.Random(options.seed).sample(range(length), length):
        total += in_new_folder(point)
        if total["kills"] == options.points:
            break
    print(
        f"{total['kills']} kills among {length} points: {total['twice']} side effects twice, "
        f"{total['lost']} lost, {total['asked_again']} finished steps asked again, "
        f"{total['unfinished']} runs unfinished, {total['unknown']} paused on an unknown outcome"
    )
    sys.exit(any(total[key] for key in ("twice", "lost", "asked_again", "unfinished")))


if __name__ == "__main__":
    main()
