"""Asks the user for the values that a new entry needs, keeping secrets out of the config file."""

from collections.abc import Mapping

from msgspec import Struct, field

from vagus.cli.output import escape_controls, note
from vagus.cli.user_input import ask, can_ask, confirm
from vagus.config.variables import escape_references
from vagus.errors import ConfigError, VagusError


class ConfirmationRequired(VagusError):
    """The user must confirm something, and there is no terminal to ask on."""

    exit_status = 3


class InputField(Struct, frozen=True, kw_only=True, rename="camel"):
    """One value to fill in, as the MCP Registry describes it."""

    name: str = ""
    description: str = ""
    is_required: bool = False
    is_secret: bool = False
    default: str | None = None
    choices: tuple[str, ...] = ()
    value: str | None = None  # fixed by the publisher, except for the `{variables}` in it
    variables: dict[str, "InputField"] = field(default_factory=dict)


class InputForm:
    """Collects one server's input values, from `--set` or by prompting."""

    def __init__(self, server: str, given: Mapping[str, str]) -> None:
        self.secrets: dict[str, str] = {}  # by input id; to be saved along with the entry
        self._server = server
        self._given = dict(given)
        self._asked: set[str] = set()

    async def fill(self, name: str, spec: InputField) -> str | None:
        """Return a field's config text: its value, a reference to a secret, or None to omit it."""
        self._asked.add(name)
        answer = self._given.get(name)
        if answer is None and (spec.is_required or spec.is_secret) and can_ask():
            answer = self._given[name] = await prompt_for(name, spec)
        if not answer:
            if spec.default is None and spec.is_required:
                about = f" ({spec.description})" if spec.description else ""
                raise ConfigError(f"{name}{about} is needed. Give it with --set {name}=VALUE")
            return escape_references(spec.default) if spec.default is not None else None
        if "${" in answer:  # the user's own reference to a variable
            return answer
        if spec.choices and answer not in spec.choices:
            raise ConfigError(f"{name} must be one of: {', '.join(spec.choices)}.")
        if not spec.is_secret:
            return escape_references(answer)
        input_id = f"{self._server}.{name.lstrip('-')}"
        input_id = "".join(each if each.isalnum() else "-" for each in input_id)
        self.secrets[input_id] = answer
        return f"${{input:{input_id}}}"

    def reject_unused(self) -> None:
        """Raise if `--set` named a value that the server never asked for."""
        if unused := sorted(self._given.keys() - self._asked):
            known = ", ".join(sorted(self._asked)) or "none"
            raise ConfigError(f'--set: this server has no value "{unused[0]}". It has: {known}.')


async def prompt_for(name: str, spec: InputField) -> str:
    """Prompt for one field, hiding what is typed if it is a secret."""
    if spec.description:
        note(spec.description)
    hint = "/".join(spec.choices) or spec.default or ("" if spec.is_required else "optional")
    question = escape_controls(f"{name} [{hint}]: " if hint else f"{name}: ")
    return (await ask(question, hidden=spec.is_secret) or "").strip()


async def require_consent(question: str, *, yes: bool) -> None:
    """Ask a yes-or-no question, and raise unless the user agrees or `yes` is set."""
    if yes:
        return
    if not can_ask():
        raise ConfirmationRequired(
            f"{question} There is no terminal to ask on. To agree, add --yes."
        )
    if not await confirm(escape_controls(question)):
        raise VagusError("Nothing was changed.")
