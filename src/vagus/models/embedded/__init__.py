"""The model that runs on this machine, on llama.cpp.

Start at `model`, which turns a request into a reply using the text from `prompt` and the grammar
from `actions`. `engine` is the client of `worker`, a process that obtains the `weights` and then
serves them.
"""
