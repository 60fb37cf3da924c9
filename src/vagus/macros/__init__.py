"""Python programs that call tools: the model's (`run_code`) and the user's (macros).

Start with `tools`, which offers them through the hub. `execution` handles a call to one,
`interpreter` runs its code, and `files` reads and writes macro files. `vagus.runs.recording` makes
a macro from a run.
"""
