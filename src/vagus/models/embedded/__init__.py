"""The model that runs on this machine, on llama.cpp.

Start at `model`, which turns a request into a reply in one of two formats: the model's own
(`template_format`), or the built-in one, with the text from `prompt` and the grammar from
`actions`. `engine` is the client of `worker`, a process that obtains the `weights` and serves them.
"""
