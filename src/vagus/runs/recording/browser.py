"""Finds the elements that a run used in a browser by role and name, as references do not last."""

import re
from contextlib import suppress

from vagus.macros import library
from vagus.runs.recording.steps import RecordedCall

_REFERENCE = re.compile(r"(?:f\d+)?e\d+")
_LOCATOR = re.compile(
    r"page\.getByRole\('(\w+)', \{ name: '([^'\\]*)'(?:, exact: true)? \}\)\.(?!nth|first|last)"
)


def is_reference(argument: str, value: object) -> bool:
    """Return whether an argument of a Playwright tool is a reference such as e12."""
    named = re.search(r"(?i)(target|ref)$", argument)
    return bool(named and isinstance(value, str) and _REFERENCE.fullmatch(value))


def describe_element(reference: str, call: RecordedCall, earlier: list[RecordedCall]) -> list[str]:
    """Return the arguments with which `library.element` finds an element, or none if none do."""
    for snapshot in (str(each.result) for each in reversed(earlier)):
        nodes = library.page_nodes(snapshot) if f"[ref={reference}]" in snapshot else []
        for index, node in enumerate(nodes):
            if node["ref"] == reference:
                for beside in ["", *library.surroundings(nodes, index)[:5]]:
                    with suppress(ValueError):
                        if (
                            library.element(snapshot, node["role"], node["name"], beside)
                            == reference
                        ):
                            return [node["role"], node["name"], *filter(None, [beside])]
                return []
    # With no snapshot in the run, the server's own account of what it did may name the element.
    found = _LOCATOR.findall(str(call.result))
    return list(found[0]) if len(found) == 1 else []
