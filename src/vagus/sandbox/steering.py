"""Recognises the files that steer later runs, or that run by themselves outside the sandbox.

Whoever can write one of these can give orders to the next agent, or run code with the user's
rights. So after a run has read outside content, a change to one always needs a person.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from vagus.sandbox.roots import normalize_name

_INSTRUCTIONS = "holds instructions for agents"
_AGENT_SETTINGS = "configures agents"
_CI = "is run by continuous integration"
_GIT = "can make Git run a program"
_EDITOR = "can make an editor run a program"
_SHELL = "is run by your shell or its tools"
_PACKAGES = "is installed code that runs outside the sandbox"
_LOADED = "is loaded by Vagus or by one of its servers"

# By the name of the file or of any folder above it, in lower case.
_NAMES = {
    _INSTRUCTIONS: """agents.md agents.override.md agent.md claude.md claude.local.md gemini.md
        skill.md copilot-instructions.md .cursorrules .windsurfrules .clinerules .goosehints""",
    _AGENT_SETTINGS: """.vagus vagus.json .mcp.json mcp.json .agents .claude .codex .cursor .gemini
        .opencode opencode.json opencode.jsonc .windsurf .continue .roo .kiro .aider.conf.yml""",
    _CI: """.github .gitlab .gitlab-ci.yml .gitea .forgejo .circleci .buildkite .ci .woodpecker
        .woodpecker.yml .travis.yml .drone.yml jenkinsfile azure-pipelines.yml appveyor.yml
        bitbucket-pipelines.yml cloudbuild.yaml""",
    _GIT: """.git .gitconfig .gitmodules .gitattributes .githooks .husky .pre-commit-config.yaml
        lefthook.yml .lefthook.yml .hg""",
    _EDITOR: ".vscode .idea .zed .devcontainer .devcontainer.json .exrc .nvim.lua .dir-locals.el",
    _SHELL: """.envrc .direnv .env .profile .bashrc .bash_profile .bash_login .zshrc .zshenv
        .zprofile .ssh .npmrc .yarnrc .yarnrc.yml .pnpmfile.cjs .cargo mise.toml .mise.toml""",
    _PACKAGES: """.venv pyvenv.cfg site-packages node_modules conda-meta sitecustomize.py
        usercustomize.py""",
}
_REASONS = {name: reason for reason, names in _NAMES.items() for name in names.split()}
# A folder that holds one of these is a skill or an environment, whatever it is called.
_MARKERS = {"SKILL.md": _INSTRUCTIONS, "pyvenv.cfg": _PACKAGES, "conda-meta": _PACKAGES}


def steers(
    path: Path, root: Path | None = None, loaded: Iterable[Path] = (), *, is_link: bool = False
) -> str | None:
    """Return why a file steers later runs, as a phrase that follows its name, or else None.

    `path` is absolute, and need not exist. The folders from `root` upwards are not judged, as a
    project may itself lie in `.claude/worktrees`. `loaded` lists further files and folders, such
    as those that configured servers load. There, a name such as `*.py` stands for every module
    that a script could import from that folder. A link is judged by what could come to lie behind
    it: a package, or a file that is loaded through it.
    """
    loaded = tuple(loaded)
    if is_link and any(
        each.is_relative_to(path) or _is_part_of(path / "__init__.py", each) for each in loaded
    ):
        return _LOADED
    for spelling in dict.fromkeys((path, Path(os.path.realpath(path)))):
        if any(_is_part_of(spelling, each) for each in loaded):
            return _LOADED
        for step in (spelling, *spelling.parents):
            if step == root:
                break
            if reason := _REASONS.get(normalize_name(step.name)):
                return reason
            for marker, reason in _MARKERS.items():
                if os.path.lexists(step / marker):
                    return reason
    return None


def _is_part_of(path: Path, loaded: Path) -> bool:
    if loaded.stem != "*":
        return path.is_relative_to(loaded)
    if loaded.suffix != ".py":
        return (path.parent, path.suffix) == (loaded.parent, loaded.suffix)
    # Python takes a package or a compiled module there in place of the library of that name.
    module = path.parent if path.name.startswith("__init__.") else path
    return module.parent == loaded.parent and path.suffix in (".py", ".pyc", ".pyd", ".so")
