"""The model's context: instructions, tools, pinned resources and the history, in that order.

Start with `builder`, which assembles a request from the other modules and keeps it within the
model's context window.
"""
