"""The `policy` section of the config: rules, limits and budgets."""

from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta

from vagus.config.sections import Section
from vagus.extras import missing_library

if TYPE_CHECKING:
    from cel.cel import Program
    from limits import RateLimitItem

Action = Literal["allow", "ask", "deny"]


MAX_WHEN_CHARACTERS = 4000


class Rule(Section, frozen=True, kw_only=True):
    tool: str | None = None  # a glob over SERVER__NAME
    resource: str | None = None  # a glob over a URI, or over SERVER__URI
    prompt: str | None = None  # a glob over SERVER__NAME
    action: Action  # deny beats ask, and ask beats allow, in any order
    who: tuple[str, ...] = ()  # "user:NAME" and "group:NAME" globs; empty: every caller
    when: str | None = None  # CEL over `args`, `name`, `server` and `caller`
    unless_after: tuple[str, ...] = ()  # it lapses once each of these tools has succeeded in a run
    approver: Literal["caller", "admin"] = "caller"  # who answers an ask rule
    provenance: bool = True  # false: outside content may choose this tool's destinations

    def __post_init__(self) -> None:
        if sum(bool(glob) for glob in (self.tool, self.resource, self.prompt)) != 1:
            raise ValueError('a rule needs exactly one of "tool", "resource" and "prompt"')
        if self.unless_after and self.action == "allow":
            raise ValueError('"unlessAfter" belongs on a "deny" or an "ask" rule')
        if self.approver == "admin" and self.action != "ask":
            raise ValueError('"approver" belongs on an "ask" rule')
        if not self.provenance and self.action != "allow":
            raise ValueError('"provenance": false belongs on an "allow" rule')
        if self.when is not None:
            compile_when(self.when)
        _check_who(self.who)


class Limit(Section, frozen=True, kw_only=True):
    tool: str = "*"  # a glob; the tools that it matches share one count for each caller
    who: tuple[str, ...] = ()  # as in a rule
    rate: str | None = None  # such as "60/minute", or "5/second; 1000/day"
    concurrent: int | None = None  # calls at once, in one process

    def __post_init__(self) -> None:
        if self.rate is None and self.concurrent is None:
            raise ValueError('a limit needs a "rate", such as "60/minute", or "concurrent"')
        if self.concurrent is not None and self.concurrent < 1:
            raise ValueError('"concurrent" must be at least 1')
        if self.rate is not None:
            parse_rates(self.rate)
        _check_who(self.who)


class Budget(Section, frozen=True, kw_only=True):
    """What runs may spend on models in each period."""

    who: str  # "user:GLOB": for each such person; "group:GLOB": for each such group together
    each: bool = False  # a group's budget is for each of its members
    period: Literal["day", "week", "month"] = "month"  # of the calendar, in UTC
    dollars: Annotated[float, Meta(ge=0, le=1e9)] | None = None  # for models with a known price
    tokens: Annotated[int, Meta(ge=0, le=2**53)] | None = None  # of input and output together

    def __post_init__(self) -> None:
        if self.dollars is None and self.tokens is None:
            raise ValueError('a budget needs "dollars" or "tokens"')
        _check_who((self.who,))


class Policy(Section, frozen=True, kw_only=True):
    default: Action | None = None  # where no rule applies; None: by how the call was made
    rules: tuple[Rule, ...] = ()
    limits: tuple[Limit, ...] = ()
    budgets: tuple[Budget, ...] = ()


def compile_when(source: str) -> "Program":
    """Compile a rule's CEL condition. Raises `ValueError` if it is invalid or too long."""
    if problem := missing_library("cel"):
        raise ValueError(problem)
    import cel

    if len(source) > MAX_WHEN_CHARACTERS:
        raise ValueError(f'"when" is longer than {MAX_WHEN_CHARACTERS} characters')
    try:
        return cel.compile(source)
    except ValueError as error:
        cause = str(error).rpartition("ERROR: <input>:")[2].partition("\n")[0]
        raise ValueError(
            f'"when" is not valid CEL: {cause.split(" expecting ")[0][:200]}'
        ) from error


def parse_rates(text: str) -> list["RateLimitItem"]:
    """Parse rates such as "5/second; 1000/day". Raises `ValueError`."""
    from limits import parse_many

    try:
        rates = parse_many(text)
    except ValueError:
        rates = []
    if not rates or any(rate.amount < 1 for rate in rates):
        raise ValueError(
            f'"{text}" is not a rate. Write a number above 0 and second, minute, hour or day, as '
            'in "60/minute"'
        )
    return rates


def split_who(who: str) -> tuple[str, str]:
    """Split a `who` pattern into its kind ("user" or "group") and its glob.

    `key:NAME` and a bare name both mean a user.
    """
    kind, colon, glob = who.partition(":")
    kind = kind.strip().lower()
    return ("user" if kind == "key" else kind, glob.strip()) if colon else ("user", who.strip())


def _check_who(patterns: tuple[str, ...]) -> None:
    for who in patterns:
        kind, glob = split_who(who)
        if kind not in ("user", "group") or not glob:
            raise ValueError(f'"who" takes "user:NAME" and "group:NAME", not "{who}"')
