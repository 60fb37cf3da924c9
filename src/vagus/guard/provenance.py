"""Against prompt injection: outside content may inform a run, but not say where it acts."""

from pathlib import Path, PurePath

from vagus.guard.decision import Decision
from vagus.guard.destinations import Destination, destinations, every_value, is_content, takes_url
from vagus.guard.trail import Trail
from vagus.protocol.result import Json
from vagus.sources.offer import Offer

MAX_DESTINATIONS = 500  # a call with more is asked about without tracing each

_SHOWN_DESTINATIONS = 3
_SHOWN_CHARACTERS = 200


def acts(offer: Offer) -> bool:
    """Fetching a URL can carry data out in the URL itself."""
    return not offer.read_only or takes_url(offer.definition.get("inputSchema"))


def question(offer: Offer, arguments: Json, trail: Trail, folder: Path) -> Decision | None:
    """What must be asked before this call, in a run that has read outside content."""
    found = _destinations(offer, arguments)
    if found is None:
        return None
    exposure = f"This run has read outside content from {trail.exposed_by}"
    if not found:
        return _ask(f"{exposure}, and nothing in this call shows that you asked for it.")
    if len(found) > MAX_DESTINATIONS:
        return _ask(f"{exposure}, and this call has {len(found)} destinations.")

    doubts: list[str] = []
    for destination in dict.fromkeys(found):
        spellings = _spellings(destination, folder)
        if trail.vouches_for(spellings):
            continue
        if len(doubts) == _SHOWN_DESTINATIONS:
            return _ask(" ".join([*doubts, "There are more like these."]))
        doubts.append(_doubt(destination, trail.outside_source(spellings), trail))
    return _ask(" ".join(doubts)) if doubts else None


def _destinations(offer: Offer, arguments: Json) -> list[Destination] | None:
    """None if nothing in the call can steer it, and empty if it acts with no value to trace."""
    if offer.kind == "resource":
        composed = offer.definition.keys() == {"uri"}  # its server did not list it
        fetches = composed and offer.name.lower().startswith(("http:", "https:"))
        return [Destination("uri", offer.name, is_url=True)] if fetches else None
    found = destinations(arguments, offer.definition.get("inputSchema"))
    if offer.read_only:
        return [each for each in found if each.is_url] or None
    if found:
        return found
    # Where no argument is known for a destination, any but the content may be one.
    if values := every_value(arguments):
        return [each for each in values if not is_content(each.argument)] or None
    return None if offer.claims_read_only else []


def _spellings(destination: Destination, folder: Path) -> list[str]:
    """The ways in which someone may have written the same destination."""
    value = destination.value
    spellings = [value, value.removesuffix("/") or value]
    if not destination.is_url and "@" not in value and "\n" not in value:
        path = PurePath(folder, value)
        spellings.append(str(path))
        if path.is_relative_to(folder):
            relative = path.relative_to(folder).as_posix()
            spellings += [relative, f"./{relative}"]
    return list(dict.fromkeys(spellings))


def _doubt(destination: Destination, source: str | None, trail: Trail) -> str:
    value = destination.value
    if len(value) > _SHOWN_CHARACTERS:
        value = f"{value[:_SHOWN_CHARACTERS]}…"
    subject = f'"{value}" ({destination.argument[:_SHOWN_CHARACTERS]})'
    if source:
        return f"{subject} came from outside content, read by {source}, and not from you."
    return (
        f"{subject} is in neither your words nor a trusted result: the model chose it after it "
        f"read outside content from {trail.exposed_by}."
    )


def _ask(reason: str) -> Decision:
    return Decision("ask", reason, "provenance", firm=True)
