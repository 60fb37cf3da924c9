"""The command line. A command's module is imported only when that command runs."""

import gc
import sys

from vagus.version import VERSION

# Name: where it is, and what it does. The target is a function, or an `App` of subcommands.
COMMANDS = {
    "Work": {
        "run": ("run:run", "Carry out one task."),
    },
    "Tools, resources and prompts": {
        "tools": ("tools:tools", "List or search the tools of every server."),
        "call": ("tools:call", "Call one tool."),
        "resources": ("resources:resources", "List resources and their templates."),
        "read": ("resources:read", "Read one resource."),
        "prompts": ("prompts:prompts", "List prompts."),
        "prompt": ("prompts:prompt", "Show one prompt, filled in."),
    },
    "Servers and settings": {
        "builtin": ("builtin:builtin", "Serve a bundled server on stdio, for any host."),
        "completion": ("completion:completion", "Print the completion script for a shell."),
    },
    "Rules and records": {},
}


def main() -> None:
    # Start-up makes many objects and little garbage, so the default threshold only slows it.
    gc.set_threshold(100_000, 20, 20)
    if sys.argv[1:] == ["--version"]:
        print(VERSION)
        return
    from vagus.cli.dispatch import dispatch

    status = dispatch(sys.argv[1:])
    gc.freeze()  # everything is closed by now, so spare the exit a last collection
    sys.exit(status)
