"""The agent: a loop whose next step is computed from the run's journal.

Start with `state` (what the journal says), `loop` (what to do next) and `calls` (how a tool call is
made without ever being repeated silently). `context/` builds each request to the model. `planner`
and `research/` divide a task among sub-agents. Front ends use all this through `vagus.runs`.
"""
