"""`vagus remove`: removes a server's entry, or disables a server that is on by default."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from vagus.cli.manage.target import ChangedFile, InProject, editing, target_file
from vagus.cli.output import note, print_result
from vagus.config.layer import raw_entries
from vagus.config.loading import BUNDLED
from vagus.config.trust import folder_file
from vagus.errors import ConfigError
from vagus.sandbox.folders import home


def remove(
    name: Annotated[str, Parameter(help="The server's name.")],
    /,
    *,
    project: InProject = False,
    config: ChangedFile = None,
) -> None:
    path = target_file(config, project)
    with editing(path) as draft:
        names = list(raw_entries(draft.document))
        if name in BUNDLED and not config:  # without an entry it would be on
            draft.put_server(name, {"disabled": True})
        elif name in names:
            entry = draft.entry(name)
            draft.remove_server(name)
            folder = Path(str(entry.get("cwd", ""))) if isinstance(entry, dict) else Path()
            if folder.parent == home() / "bundles":
                note(f"Its files, with any data that it wrote there, stay in {folder}")
        else:
            elsewhere = not (config or project) and folder_file(Path.cwd())
            hint = f" For {elsewhere}, add --project." if elsewhere else ""
            known = ", ".join(names) or "none"
            raise ConfigError(f'{path} has no server "{name}". It has: {known}.{hint}')
    print_result(f'Removed "{name}" from {path}')
