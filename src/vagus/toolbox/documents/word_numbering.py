"""Word's styles and automatic numbers (ECMA-376 part 1, sections 17.7 and 17.9).

The file holds only the rules. The number that a paragraph shows comes from counting.
"""

import re
from collections.abc import Iterator
from typing import Any

from vagus.toolbox.documents.number_formats import format_number

_LEVELS = 9


def attribute(element: Any, name: str) -> str | None:
    """Return an attribute in any namespace, as strict and transitional files use different ones."""
    items = element.items() if element is not None else ()
    return next((value for key, value in items if key.rpartition("}")[2] == name), None)


def child(element: Any, path: str) -> Any:
    """Return the first element at a path such as `pPr/numPr`, or None."""
    return None if element is None else element.find("{*}" + path.replace("/", "/{*}"))


def value(element: Any, path: str) -> str | None:
    return attribute(child(element, path), "val")


def is_on(element: Any, path: str) -> bool:
    """Return whether a switch such as `rPr/vanish` is there, and is not turned off."""
    return child(element, path) is not None and value(element, path) not in ("0", "false", "off")


def by_attribute(parent: Any, tag: str, name: str) -> dict[str | None, Any]:
    children = parent.iterfind(f"{{*}}{tag}") if parent is not None else ()
    return {attribute(each, name): each for each in children}


class Numbering:
    """Gives each paragraph, in the document's order, its heading level and its number."""

    def __init__(self, styles: Any, numbering: Any) -> None:
        self._styles = by_attribute(styles, "style", "styleId")
        self._lists = by_attribute(numbering, "num", "numId")
        self._definitions = by_attribute(numbering, "abstractNum", "abstractNumId")
        self._counts: dict[Any, dict[int, int]] = {}  # lists of one definition count together
        self._begun: set[tuple[str, int]] = set()

    def heading_level(self, paragraph: Any) -> int:
        """Return a heading's level, from 1, or 0 for any other paragraph."""
        for source in self._with_styles(paragraph):
            if outline := value(source, "pPr/outlineLvl"):
                return (int(outline) + 1) % (_LEVELS + 1)  # the last level is body text
            if named := re.fullmatch(r"heading (\d)|title", value(source, "name") or "", re.I):
                return int(named[1] or 1)
        return 0

    def count(self, paragraph: Any) -> tuple[str, int]:
        """Count a paragraph, and return its marker, which may be empty, and its depth."""
        sources = list(self._with_styles(paragraph))
        list_id = next(filter(None, (value(each, "pPr/numPr/numId") for each in sources)), "")
        if list_id not in self._lists:
            return "", 0
        definition, overrides = self._definition(list_id)
        levels = by_attribute(definition, "lvl", "ilvl") | {
            key: level
            for key, override in overrides.items()
            if (level := child(override, "lvl")) is not None
        }
        styled = {value(level, "pStyle"): key for key, level in levels.items()}
        depths = (
            value(each, "pPr/numPr/ilvl") or styled.get(attribute(each, "styleId") or "")
            for each in sources
        )
        depth = min(int(next(filter(None, depths), 0)), _LEVELS - 1)
        rules = [levels.get(str(number)) for number in range(_LEVELS)]
        counts = self._counts.setdefault(definition, {})
        restart = value(overrides.get(str(depth)), "startOverride")
        if restart and ((list_id, depth) not in self._begun or depth not in counts):
            counts[depth] = int(restart) - 1
        self._begun.add((list_id, depth))
        _advance(counts, rules, depth)
        return _marker(counts, rules, depth), depth

    def _definition(self, list_id: str) -> tuple[Any, dict[str | None, Any]]:
        instance = self._lists[list_id]
        definition = self._definitions.get(value(instance, "abstractNumId"))
        if link := value(definition, "numStyleLink"):
            linked = self._lists.get(value(self._styles.get(link), "pPr/numPr/numId"))
            definition = self._definitions.get(value(linked, "abstractNumId"))
        return definition, by_attribute(instance, "lvlOverride", "ilvl")

    def _with_styles(self, paragraph: Any) -> Iterator[Any]:
        """Yield a paragraph, its style, and the styles that that is based on."""
        yield paragraph
        name, seen = value(paragraph, "pPr/pStyle"), set()
        while name and name in self._styles and name not in seen:
            seen.add(name)
            yield self._styles[name]
            name = value(self._styles[name], "basedOn")


def _advance(counts: dict[int, int], rules: list[Any], depth: int) -> None:
    for level, rule in enumerate(rules):
        start = int(value(rule, "start") or 0)
        if level < depth:
            counts.setdefault(level, start)
        elif level == depth:
            counts[level] = counts.get(level, start - 1) + 1
        elif depth < int(value(rule, "lvlRestart") or level):
            counts.pop(level, None)


def _marker(counts: dict[int, int], rules: list[Any], depth: int) -> str:
    if value(rules[depth], "numFmt") == "bullet":
        return "-"

    def spelled(found: re.Match[str]) -> str:
        level = int(found[1]) - 1
        style = attribute(next(_formats(rules[level]), None), "val") or "decimal"
        is_legal = is_on(rules[depth], "isLgl") and style != "decimalZero"
        return format_number(counts.get(level, 1), "decimal" if is_legal else style)

    return re.sub("%([1-9])", spelled, value(rules[depth], "lvlText") or "").strip()


def _formats(rule: Any) -> Iterator[Any]:
    return rule.iter("{*}numFmt") if rule is not None else iter(())
