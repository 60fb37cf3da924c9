"""Schedules: macros and tasks that start as ordinary runs at set times.

`registry` adds and lists them, `scheduler` starts their runs in `vagus serve`, and `job` is what
one starts. `times` reads cron expressions, and `dates` fills in relative dates. With Temporal,
`runs/temporal/schedules.py` keeps the times instead.
"""
