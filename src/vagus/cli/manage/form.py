"""The values that a new entry needs from the user. Secrets are kept out of the config file."""

from collections.abc import Mapping

from msgspec import Struct, field

from vagus.cli.output import inert, note
from vagus.cli.user_input import ask, can_ask, confirm
from vagus.config.variables import escape_references
from vagus.errors import ConfigError, VagusError


class Unanswered(VagusError):
    """A question arose, with no terminal to ask it on."""

    exit_status = 3


class InputField(Struct, frozen=True, kw_only=True, rename="camel"):
    """One value to fill in, as the MCP Registry describes it."""

    name: str = ""
    description: str = ""
    is_required: bool = False
    is_secret: bool = False
    default: str | None = None
    choices: tuple[str, ...] = ()
    value: str | None = None  # fixed by the publisher, but for the `{variables}` in it
    variables: dict[str, "InputField"] = field(default_factory=dict)


class InputForm:
    def __init__(self, server: str, given: Mapping[str, str]) -> None:
        self.secrets: dict[str, str] = {}  # by input id; to be saved along with the entry
        self._server = server
        self._given = dict(given)
        self._asked: set[str] = set()

    async def fill(self, name: str, blank: InputField) -> str | None:
        """The text for the config: a value, a reference to a secret, or None to leave it out."""
        self._asked.add(name)
        answer = self._given.get(name)
        if answer is None and (blank.is_required or blank.is_secret) and can_ask():
            answer = self._given[name] = await ask_for(name, blank)
        if not answer:
            if blank.default is None and blank.is_required:
                about = f" ({blank.description})" if blank.description else ""
                raise ConfigError(f"{name}{about} is needed. Give it with --set {name}=VALUE")
            return escape_references(blank.default) if blank.default is not None else None
        if "${" in answer:  # the user's own reference to a variable
            return answer
        if blank.choices and answer not in blank.choices:
            raise ConfigError(f"{name} must be one of: {', '.join(blank.choices)}.")
        if not blank.is_secret:
            return escape_references(answer)
        input_id = f"{self._server}.{name.lstrip('-')}"
        input_id = "".join(each if each.isalnum() else "-" for each in input_id)
        self.secrets[input_id] = answer
        return f"${{input:{input_id}}}"

    def refuse_unused(self) -> None:
        if unused := sorted(self._given.keys() - self._asked):
            known = ", ".join(sorted(self._asked)) or "none"
            raise ConfigError(f'--set: this server has no value "{unused[0]}". It has: {known}.')


async def ask_for(name: str, blank: InputField) -> str:
    if blank.description:
        note(blank.description)
    hint = "/".join(blank.choices) or blank.default or ("" if blank.is_required else "optional")
    question = inert(f"{name} [{hint}]: " if hint else f"{name}: ")
    return (await ask(question, hidden=blank.is_secret) or "").strip()


async def require_consent(question: str, *, yes: bool) -> None:
    if yes:
        return
    if not can_ask():
        raise Unanswered(f"{question} There is no terminal to ask on. To agree, add --yes.")
    if not await confirm(inert(question)):
        raise VagusError("Nothing was changed.")
