"""Runs: starting them, sending them turns, answering their approvals and following their events.

Every front end goes through `service`. It hands each turn to a runner, `local` or `temporal/`,
which opens the `run` and lets the agent work. `inbox` holds all that waits for a person.
"""
