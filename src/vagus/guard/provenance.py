"""The prompt injection check: outside content may inform a run, but not choose where it acts."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

from msgspec import Struct

from vagus.config.secrets import words_of
from vagus.guard.rules import Decision
from vagus.guard.taint import TaintTracker
from vagus.protocol.result import Json
from vagus.sources.primitive import Primitive

_URL_NAME = re.compile(r"(.*url|uri|link|href|endpoint|webhook|host(name)?|domain)s?|.*(网址|链接)")
_DESTINATION_NAME = re.compile(
    # People and accounts
    r"(to|cc|bcc|recipient|receiver|.*addresse?|addr|.*mail|mailto|phone|mobile|contact|user"
    r"|username|member|participant|attendee|invitee|guest|assignee|reviewer|owner|group|team"
    r"|who|person|people|customer|client|subscriber|handle|number|channel|room|chat"
    r"|account|iban|payee|beneficiary|wallet|card"
    # Places, and things by their names
    r"|.*path|file|filename|folder|dir|directory|directorie|attachment|output|source|src"
    r"|destination|dest|dst|target|repo|repository|remote|branch|bucket|database|table|queue|server"
    r"|project|org|organization|workspace|id|key|name"
    # Programs, which can hold any of these
    r"|command|cmd|argv|arg|script|code|sql"
    r")s?|.*(收件人|抄送|地址|邮箱|账号|账户|路径|文件|目录|电话|手机)"
)
# Arguments that hold content, and not a destination.
_CONTENT_NAME = re.compile(
    r"(text|body|content|message|subject|title|summary|description|note|comment|markdown)s?"
    r"|.*(内容|正文|标题|主题|备注)"
)
_URL = re.compile(r"([a-z][a-z0-9+.-]*+://|www\.|mailto:)\S+", re.IGNORECASE)
_ADDRESS = r"[^\s@,;<>]++@[^\s@,;<>]++"
_MAILBOX = re.compile(rf"\s*+(?:({_ADDRESS})|[^@<>,;]*+<({_ADDRESS})>)\s*")
_PATH_OR_ACCOUNT = re.compile(r"(~?/|\.\.?[/\\]|[A-Z]:[/\\])[^\s]+|[A-Z]{2}\d\d[A-Z0-9]{11,30}")

MAX_DESTINATIONS = 500  # a call with more is asked about without tracing each

_MAX_SHOWN_DESTINATIONS = 3
_MAX_SHOWN_CHARACTERS = 200


class Destination(Struct, frozen=True):
    """An argument's value that says where a call acts, such as a URL, recipient or path."""

    argument: str
    value: str
    is_url: bool = False


def find_destinations(arguments: Json, schema: Any) -> list[Destination]:
    """Find a call's destinations by argument name, schema format or the shape of the value."""
    found = []
    for name, value, format_ in _leaves(arguments, schema):
        kind = _classify_name(name)
        if kind == "url" or format_ in ("uri", "url", "iri", "hostname") or _URL.fullmatch(value):
            found.append(Destination(name, value, is_url=True))
        elif addresses := _addresses(value):
            found += [Destination(name, address) for address in addresses]
        elif kind or format_ in ("email", "path") or _PATH_OR_ACCOUNT.fullmatch(value):
            found.append(Destination(name, value))
    return found


def _all_values(arguments: Json) -> list[Destination]:
    """Return every string and number in the arguments as a possible destination."""
    return [Destination(name, value) for name, value, _ in _leaves(arguments, None)]


def _is_content(name: str) -> bool:
    """Return whether an argument's name marks it as content, such as `body` or `title`."""
    return bool(_CONTENT_NAME.fullmatch(_last_word(name)))


def _takes_url(schema: Any) -> bool:
    """Return whether an input schema has a top-level URL parameter."""
    properties = _schema_get(schema, "properties")
    return isinstance(properties, dict) and any(
        _classify_name(name) == "url" or _schema_get(each, "format") in ("uri", "url", "iri")
        for name, each in properties.items()
    )


def _leaves(arguments: Json, schema: Any) -> Iterator[tuple[str, str, Any]]:
    """Yield each string or number with the nearest key above it and its schema's format."""
    pending: list[tuple[str, Any, Any]] = [("", arguments, schema)]
    while pending:
        name, value, schema = pending.pop()
        if isinstance(value, dict):
            properties = _schema_get(schema, "properties")
            for key, item in reversed(value.items()):
                # In {"to": {"value": ...}}, the outer name is the one that marks a destination.
                inner = name if _classify_name(name) and not _classify_name(key) else key
                pending.append((inner, item, _schema_get(properties, key)))
                if "@" in key or "/" in key:
                    yield name or key, key, "path"
        elif isinstance(value, list):
            pending += [(name, item, _schema_get(schema, "items")) for item in reversed(value)]
        elif value is not None and not isinstance(value, bool) and (text := str(value).strip()):
            yield name, text, _schema_get(schema, "format")


def _classify_name(name: str) -> str | None:
    """Classify an argument's name as "url", as an "other" destination, or as neither (None)."""
    if _URL_NAME.fullmatch(word := _last_word(name)):
        return "url"
    return "other" if _DESTINATION_NAME.fullmatch(word) else None


def _last_word(name: str) -> str:
    """Return the word that determines a name's meaning.

    `user_email` and `cc_list` are destinations, and `email_body` is not.
    """
    name = name[-64:]
    return next((word for word in reversed(words_of(name)) if word not in ("list", "no")), name)


def _addresses(value: str) -> list[str]:
    """Return the addresses in a value made only of mailboxes: `Bob <bob@x.org>, ann@x.org`."""
    if "@" not in value:
        return []
    parts = [_MAILBOX.fullmatch(part) for part in re.split("[,;]", value) if part.strip()]
    return [part[1] or part[2] for part in parts if part] if all(parts) else []


def _schema_get(schema: Any, key: str) -> Any:
    return schema.get(key) if isinstance(schema, dict) else None


def has_side_effects(primitive: Primitive) -> bool:
    """Return whether a primitive can change something or send data out.

    A read-only tool that takes a URL counts, since the URL itself can carry data.
    """
    return not primitive.read_only or _takes_url(primitive.definition.get("inputSchema"))


def check_provenance(
    primitive: Primitive, arguments: Json, taint: TaintTracker, folder: Path
) -> Decision | None:
    """Return an "ask" decision if outside content may have chosen where a call acts, else None.

    Call this only in a run that has read outside content.
    """
    found = _destinations_to_trace(primitive, arguments)
    if found is None:
        return None
    exposure = f"This run has read outside content from {taint.exposed_by}"
    if not found:
        return _ask(f"{exposure}, and nothing in this call shows that you asked for it.")
    if len(found) > MAX_DESTINATIONS:
        return _ask(f"{exposure}, and this call has {len(found)} destinations.")

    reasons: list[str] = []
    for destination in dict.fromkeys(found):
        spellings = _spellings(destination, folder)
        if taint.vouches_for(spellings):
            continue
        if len(reasons) == _MAX_SHOWN_DESTINATIONS:
            return _ask(" ".join([*reasons, "There are more like these."]))
        reasons.append(_explain(destination, taint.outside_source(spellings), taint))
    return _ask(" ".join(reasons)) if reasons else None


def _destinations_to_trace(primitive: Primitive, arguments: Json) -> list[Destination] | None:
    """Return the destinations to trace in a call.

    None means that nothing in the call can steer it. An empty list means that it acts but has no
    value to trace.
    """
    if primitive.kind == "resource":
        composed = primitive.definition.keys() == {"uri"}  # its server did not list it
        fetches = composed and primitive.name.lower().startswith(("http:", "https:"))
        return [Destination("uri", primitive.name, is_url=True)] if fetches else None
    found = find_destinations(arguments, primitive.definition.get("inputSchema"))
    if primitive.read_only:
        return [each for each in found if each.is_url] or None
    if found:
        return found
    # Where no argument is known for a destination, any but the content may be one.
    if values := _all_values(arguments):
        return [each for each in values if not _is_content(each.argument)] or None
    return None if primitive.claims_read_only else []


def _spellings(destination: Destination, folder: Path) -> list[str]:
    """Return the ways in which someone may have written the same destination."""
    value = destination.value
    spellings = [value, value.removesuffix("/") or value]
    if not destination.is_url and "@" not in value and "\n" not in value:
        path = PurePath(folder, value)
        spellings.append(str(path))
        if path.is_relative_to(folder):
            relative = path.relative_to(folder).as_posix()
            spellings += [relative, f"./{relative}"]
    return list(dict.fromkeys(spellings))


def _explain(destination: Destination, source: str | None, taint: TaintTracker) -> str:
    """Explain to the user why a destination is suspect."""
    value = destination.value
    if len(value) > _MAX_SHOWN_CHARACTERS:
        value = f"{value[:_MAX_SHOWN_CHARACTERS]}…"
    subject = f'"{value}" ({destination.argument[:_MAX_SHOWN_CHARACTERS]})'
    if source:
        return f"{subject} came from outside content, read by {source}, and not from you."
    return (
        f"{subject} is in neither your words nor a trusted result: the model chose it after it "
        f"read outside content from {taint.exposed_by}."
    )


def _ask(reason: str) -> Decision:
    return Decision("ask", reason, "provenance", firm=True)
