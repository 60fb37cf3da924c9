"""What the config says about files and servers, as far as the prompt injection check cares."""

import os.path
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from vagus.config.servers import Builtin, Command, OpenApi, Remote, ServerConfig
from vagus.config.settings import Config
from vagus.guard.effects import hint
from vagus.sandbox.roots import is_on_other_share
from vagus.sandbox.steering import steers
from vagus.sources.primitive import Primitive

_INSTRUCTIONS = ("AGENTS.md", "skills", ".agents", ".claude")  # each may be a link to elsewhere
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".php", ".sh")  # may load their neighbours
_CODE_OPTIONS = ("--directory", "--project", "--from", "--prefix", "node", "PYTHONPATH")
_MODULE = re.compile(r"[A-Za-z_]\w*")


class Project:
    """The folders that a config's servers work in, and the files that those servers load."""

    def __init__(self, config: Config) -> None:
        self.folder = config.folder
        self._config = config

    def real_path(self, path: str, server: str = "") -> Path | None:
        """Return the file that a server probably takes a path to mean.

        Return None if it is on a network share that the config does not name, and must not be
        looked at.
        """
        config = self._config.servers.get(server)
        start = next(_roots(config), self.folder) if config else self.folder
        if is_on_other_share(_joined(start, path), (start, *self.folders)):
            return None
        return _real(start, path)

    @cached_property
    def folders(self) -> list[Path]:
        """The project's folder, and those that its servers work in, but never the home folder."""
        roots = [root for each in self._config.servers.values() for root in _roots(each)]
        cwds = [_real(self.folder, getattr(it.endpoint, "cwd", ".")) for it in self._servers]
        folders = dict.fromkeys([_real(self.folder, "."), *roots, *cwds])
        return [each for each in folders if not Path.home().resolve().is_relative_to(each)]

    def holds(self, path: Path) -> bool:
        return any(path.is_relative_to(folder) for folder in self.folders)

    def show(self, path: str) -> str:
        """Return an absolute path as briefly as the user would write it."""
        folder = _real(self.folder, ".")
        return Path(path).relative_to(folder).as_posix() if folder in Path(path).parents else path

    def steers(self, path: Path, *, is_link: bool = False) -> str | None:
        """Return why a file steers later runs, as a phrase that follows its name, or else None."""
        root = next((each for each in self.folders if path.is_relative_to(each)), None)
        return steers(path, root, self.loaded(), is_link=is_link)

    def loaded(self) -> list[Path]:
        """Return the files and folders that Vagus or a server loads, as `steers` takes them."""
        paths = [*self._config.files, *(_real(self.folder, name) for name in _INSTRUCTIONS)]
        paths += (_real(self.folder, str(each)) for each in self._config.hooks.files())
        paths += self._live_folders()
        for path in self._program_files:
            paths.append(path)
            if path.suffix in _SCRIPTS:
                shared = any(each.is_relative_to(path.parent) for each in self.folders)
                paths.append(path.with_stem("*") if shared else path.parent)
        return paths

    def labelled_outside(self, path: Path) -> bool:
        """Return whether a file lies in a folder of a server that is labelled `outside`."""
        return any(
            path.is_relative_to(root)
            for server in self._servers
            if server.outside
            for root in _roots(server)
        )

    def sends_arguments(self, primitive: Primitive) -> bool:
        """Return whether a tool passes its arguments to another party, even if it only reads."""
        config = self._config.servers.get(primitive.server)
        endpoint = config and config.endpoint
        if isinstance(endpoint, Builtin) and endpoint.name == "knowledge":
            return False  # it reads what others wrote, but from an index on this machine
        if hint(primitive, "openWorldHint") is True or isinstance(endpoint, Remote | OpenApi):
            return True
        return primitive.outside and not primitive.bundled

    @property
    def _servers(self) -> Iterable[ServerConfig]:
        return self._config.servers.values()

    def _live_folders(self) -> Iterator[Path]:
        """Yield the local targets of `publish`, where a file is live as soon as it is written."""
        for server in self._servers:
            match server.endpoint:
                case Builtin(name="publish", options={"targets": dict(targets)}, cwd=cwd):
                    for target in targets.values():
                        match target:
                            case {"folder": str(folder)} if not target.get("ssh"):
                                yield _real(Path(cwd), folder)

    @cached_property
    def _program_files(self) -> list[Path]:
        found: list[Path] = []
        for server in self._servers:
            match server.endpoint:
                case OpenApi(document=document) if "://" not in document:
                    found.append(_real(self.folder, document))
                case Command(command=command, args=args, env=env, cwd=cwd):
                    words = [command, *args, *(word for pair in env.items() for word in pair)]
                    found += _files_in_command(words, _real(self.folder, cwd))
        return [path for path in found if not any(f.is_relative_to(path) for f in self.folders)]


def _files_in_command(words: list[str], cwd: Path) -> Iterator[Path]:
    """Yield the scripts, modules and settings that a command line names."""
    words = [part for word in words for part in (*re.split(r"[=\s]", word), word) if part]
    words = [word for word in dict.fromkeys(words) if "\0" not in word]
    for before, word in zip(["", *words], words, strict=False):
        path = _real(cwd, word)
        if before == "-m" and (module := _MODULE.match(word)):
            yield from (cwd / module[0], cwd / f"{module[0]}.py", cwd / "src" / module[0])
        elif os.path.isfile(path) or (before in _CODE_OPTIONS and os.path.isdir(path)):
            yield path


def _roots(server: ServerConfig) -> Iterator[Path]:
    """Yield the folders whose files a server offers."""
    match server.endpoint:
        case Builtin(name=name, options=options, cwd=cwd) if name not in ("web", "mail"):
            yield from (_real(Path(cwd), root) for root in options.get("roots", ["."]))
        case Command(args=args, cwd=cwd):
            named = [_real(Path(cwd), each) for each in (*(server.roots or ()), *args) if each]
            yield from filter(os.path.isdir, named)


def _real(start: Path, path: str) -> Path:
    return Path(os.path.realpath(_joined(start, path)))


def _joined(start: Path, path: str) -> Path:
    return start / os.path.expanduser(path.replace("\0", ""))
