"""Runs on Temporal workers.

The store holds the turn requests (the turn queue) and what has happened (the journal). Temporal
only makes sure that some worker is running each turn, so it is sent ids and not conversations.

Start with `runner`, which queues a turn, and then `workflows` and `activities`, which run it.
"""

from importlib.util import find_spec

from vagus.errors import ConfigError
from vagus.extras import install_command

if find_spec("temporalio") is None:
    raise ConfigError(f"Temporal needs an extra. Run: {install_command('cluster')}")
