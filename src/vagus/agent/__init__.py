"""The agent: one loop, whose next step is a function of the run's journal.

Read `state` (what the journal says), `loop` (what to do about it) and `calls` (how a call is made
exactly once). `run` is what front ends hold, and `context/` builds each request to the model.
"""
