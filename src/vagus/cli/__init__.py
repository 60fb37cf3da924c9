"""The command line. A command's module is imported only when that command runs."""

import gc
import sys

from vagus.version import VERSION

# Name: where it is, and what it does. The target is a function, or an `App` of subcommands.
COMMANDS = {
    "Work": {
        "run": ("run:run", "Carry out one task."),
        "chat": ("chat.command:chat", "The same, as a conversation."),
        "research": (
            "research:research",
            "Answer a question from sources, with checked citations.",
        ),
        "runs": ("runs:runs", "List runs."),
        "show": ("runs:show", "Read a run, or export it as Markdown or HTML."),
        "resume": ("resume:resume", "Go on with a run that paused, failed or was killed."),
        "undo": ("resume:undo", "Take back what a run did, last call first."),
        "cancel": ("detached:cancel", "Stop a run that a worker carries out."),
        "macro": ("macro:macro", "Record a run's calls, and replay them with no model."),
        "schedule": ("schedule:schedule", "Have workers replay macros at set times."),
    },
    "Knowledge": {
        "index": ("knowledge:index", "Add documents to the search index, or bring it up to date."),
        "search": ("knowledge:search", "Search the indexed documents."),
        "eval": ("evaluation:evaluate", "Measure search on a file of your own questions."),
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
        "add": ("manage.add:add", "Add a server: a command, a URL, a registry name or a preset."),
        "remove": ("manage.remove:remove", "Remove a server."),
        "import": ("manage.importing:import_servers", "Copy the servers of another host."),
        "doctor": ("manage.doctor:doctor", "Check every server, and say how to mend failures."),
        "trust": ("manage.trust:trust", "Accept this folder's config, or a server's tools."),
        "model": ("manage.model:model", "Show or save the default model."),
        "new": ("manage.new:new", "Write a small server to start from."),
        "login": ("login:login", "Log in to a remote server."),
        "logout": ("login:logout", "Delete a remote server's tokens."),
        "builtin": ("builtin:builtin", "Serve a bundled server on stdio, for any host."),
        "completion": ("completion:completion", "Print the completion script for a shell."),
    },
    "Rules and records": {
        "serve": ("serve:serve", "Serve every server as one, with the API and the console."),
        "worker": ("worker:worker", "Carry out the runs that Temporal hands out."),
        "policy": ("policy:policy", "Explain a decision. List and revoke remembered approvals."),
        "audit": ("audit:audit", "Read, export, verify and prune the audit log."),
        "keys": ("keys:keys", "Add, list and revoke API keys."),
        "store": ("store:store", "Copy the store, as from SQLite to PostgreSQL."),
    },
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
