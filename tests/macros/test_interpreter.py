"""The interpreter's threads at the end of a process."""

import subprocess
import sys

import pytest

# Each of Monty's threads lingers after it has woken the loop, as it may on a busy machine.
SCRIPT = """
import asyncio, atexit, time

lingering = []
atexit.register(lambda: print(len(lingering)))  # runs after the handlers of later imports

from vagus.macros.interpreter import interpret

class Loop(asyncio.SelectorEventLoop):
    def call_soon_threadsafe(self, *args, **kwargs):
        lingering.append(1)
        handle = super().call_soon_threadsafe(*args, **kwargs)
        time.sleep(0.3)
        lingering.pop()
        return handle

print(Loop().run_until_complete(interpret("1 + 1", None, None, 1)).value)
"""


@pytest.mark.full
def test_python_shuts_down_only_after_the_interpreters_threads_have_left_it():
    ended = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout.split()) == (0, ["2", "0"]), ended.stderr
