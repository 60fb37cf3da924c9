"""The model that runs on this machine, on llama.cpp.

`model` turns a request into a reply, with the wording of `prompt` and the grammar of `actions`.
`engine` is its line to `worker`, a process that gets the `weights` and then serves them.
"""
