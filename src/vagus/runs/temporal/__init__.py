"""Runs on Temporal workers.

The store holds what was asked (orders) and what has happened (the journal). Temporal only sees to
it that some worker is on the job, so all that passes through it is ids.
"""

from importlib.util import find_spec

from vagus.errors import ConfigError
from vagus.extras import install_command

if find_spec("temporalio") is None:
    raise ConfigError(f"Temporal needs an extra. Run: {install_command('cluster')}")
