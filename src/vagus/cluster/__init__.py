"""Runs on Temporal workers.

The store holds what was asked (orders) and what has happened (the journal). Temporal only sees to
it that some worker is on the job, so all that passes through it is ids.
"""

from importlib.util import find_spec

from vagus.errors import ConfigError

if find_spec("temporalio") is None:
    raise ConfigError('Temporal needs the cluster extra: pip install "vagus[cluster]"')
