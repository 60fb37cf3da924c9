"""What a trusted folder tells the agent: its AGENTS.md, and skills that are loaded on demand."""

from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec import Struct

from vagus.config.settings import Config
from vagus.confine.places import home
from vagus.errors import VagusError

MAX_FILE_BYTES = 256 << 10
MAX_SKILLS = 100
MAX_DESCRIPTION_CHARACTERS = 1024

_SKILL_FOLDERS = (".agents/skills", ".claude/skills", "skills")


class Skill(Struct, frozen=True):
    name: str
    description: str
    folder: Path

    def read(self, file: str | None) -> str:
        """Its instructions, or a file beside them that they name."""
        return _read(self.folder / (file or "SKILL.md"), self.folder)


class Guidance(Struct, frozen=True):
    rules: str
    skills: dict[str, Skill]


class _FrontMatter(Struct):
    description: str
    name: str | None = None


def read_guidance(config: Config, tell: Callable[[str], None]) -> Guidance:
    folder, rules = config.folder, ""
    places = {home() / "skills": home()}
    agents = folder / "AGENTS.md"
    if config.folder_trusted:
        places |= {folder / name: folder for name in _SKILL_FOLDERS}
        try:
            rules = _read(agents, folder) if agents.exists() else ""
        except VagusError as error:
            tell(str(error))
    elif agents.exists():
        tell(f"{agents} is not read, as the folder is not trusted. To read it: vagus trust")

    skills = {}
    for place, root in places.items():
        for path in sorted(place.glob("*/SKILL.md"))[:MAX_SKILLS]:
            try:
                skill = _skill(path, root if root == folder else path.parent)
                skills[skill.name] = skill
            except VagusError as error:
                tell(f"A skill is left out: {error}")
    return Guidance(rules, skills)


def _skill(path: Path, root: Path) -> Skill:
    before, _, rest = f"\n{_read(path, root).lstrip()}".partition("\n---")
    try:
        front = msgspec.yaml.decode("" if before else rest.partition("\n---")[0], type=_FrontMatter)
    except (msgspec.DecodeError, RecursionError) as error:
        raise VagusError(
            f"{path} must begin with YAML between --- lines, with a description ({error})."
        ) from None
    description = " ".join(front.description.split())[:MAX_DESCRIPTION_CHARACTERS]
    return Skill(front.name or path.parent.name, description, path.parent)


def _read(path: Path, root: Path) -> str:
    try:
        if not path.resolve().is_relative_to(root.resolve()):
            raise VagusError(f"{path} leads out of {root}, so it is not read.")
        if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
            raise VagusError(f"{path} is not a file of at most {MAX_FILE_BYTES >> 10} KiB.")
        return path.read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise VagusError(f"{path} cannot be read as UTF-8 text: {error}") from None
