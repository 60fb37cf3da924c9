"""`vagus setup`: the first choices of a model and servers.

`offer` proposes it on the first run, `command` holds the steps, `model` asks for a model, and
`trial` tests it. Nothing is contacted before the user has chosen it.
"""
