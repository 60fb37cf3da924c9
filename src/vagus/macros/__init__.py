"""Python programs that call tools: the model's (`run_code`) and the user's (macros).

`interpreter` runs one, `tools` offers them through the hub, `macros` keeps their files, and
`recording` writes one from a run.
"""
