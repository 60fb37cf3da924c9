"""Any server's input schema, as the plain JSON Schema that every model can be given.

A plain schema is valid, finite, has no references and uses few keywords. It never refuses what the
original accepts: whatever cannot be said plainly is left out, and the original is what calls are
checked against.
"""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from vagus.catalog.schemas_repair import Schema, as_object_schema, is_schema_map, own_keywords

MAX_SIZE = 200_000  # characters, roughly, once references are written out

# A schema that outgrows MAX_SIZE is cut at each of these depths in turn until it fits.
_DEPTHS = (32, 12, 8, 6, 4, 3, 2)
_NODE_SIZE = 30


class _TooLarge(Exception):
    pass


def plain_schema(schema: Any) -> Schema:
    """An object schema with `properties`, no combinator at its root and `items` in each array."""
    document = as_object_schema(schema)
    for depth in _DEPTHS:
        try:
            return _as_root(_Inliner(document, depth).inline(document))
        except _TooLarge:
            continue
    names = document["properties"] if isinstance(document.get("properties"), dict) else ()
    return {"type": "object", "properties": {name: {} for name in names}}


def is_outsized(schema: Any) -> bool:
    """Whether it passes MAX_SIZE, as a few references that multiply each other can."""
    document = as_object_schema(schema)
    try:
        _Inliner(document, _DEPTHS[0]).inline(document)
    except _TooLarge:
        return True
    return False


def alternatives(schema: Schema) -> Iterator[Schema]:
    """A plain schema and every branch of its `anyOf`."""
    yield schema
    for branch in schema.get("anyOf", ()):
        yield from alternatives(branch)


def property_names(schema: Schema) -> list[str]:
    """Every property that a plain schema declares, in any of its alternatives."""
    declared = (name for each in alternatives(schema) for name in each.get("properties", ()))
    return list(dict.fromkeys(declared))


def property_schema(schema: Schema, name: str) -> Schema:
    """What a plain schema says of one property of an object."""
    branches = list(alternatives(schema))
    named = [each["properties"][name] for each in branches if name in each.get("properties", ())]
    others = [each.get("additionalProperties") for each in branches]
    return _any_of(named or [each for each in others if isinstance(each, dict)])


def item_schema(schema: Schema) -> Schema:
    """What a plain schema says of the items of an array."""
    return _any_of([each["items"] for each in alternatives(schema) if "items" in each])


def allowed_types(schema: Schema) -> set[str] | None:
    """The JSON types that a plain schema allows, or None if it allows any."""
    if kind := schema.get("type"):
        return {kind} if isinstance(kind, str) else set(kind)
    types: set[str] = set()
    for branch in schema.get("anyOf", ()):
        if (allowed := allowed_types(branch)) is None:
            return None
        types |= allowed
    return types or None


class _Inliner:
    def __init__(self, document: Schema, max_depth: int) -> None:
        self._document = document
        self._max_depth = max_depth
        self._room = MAX_SIZE

    def inline(self, node: Any, depth: int = 0, following: tuple[str, ...] = ()) -> Schema:
        plain = own_keywords(node)
        self._room -= _NODE_SIZE + len(repr(plain))
        if self._room < 0:
            raise _TooLarge
        if isinstance(node, dict) and depth < self._max_depth:
            plain = self._with_children(plain, node, depth + 1, following)
        types = allowed_types({"type": plain.get("type")}) or ()
        if "array" in types:
            plain.setdefault("items", {})
        if "object" in types:
            plain.setdefault("properties", {})
        return plain

    def _with_children(
        self, plain: Schema, node: Schema, depth: int, following: tuple[str, ...]
    ) -> Schema:
        def inline_all(nodes: Any) -> list[Schema]:
            nodes = nodes if isinstance(nodes, list) else [nodes]
            return [self.inline(each, depth, following) for each in nodes if each is not None]

        plain |= self._object_keywords(node, depth, following)
        if items := inline_all(node.get("prefixItems")) + inline_all(node.get("items")):
            plain["items"] = _any_of(items)
        if branches := inline_all(node.get("anyOf") or node.get("oneOf")):
            plain = _both(plain, _any_of(branches))
        for part in inline_all(node.get("allOf")):
            plain = _both(plain, part)
        if isinstance(reference := node.get("$ref"), str):
            target = self._resolve(reference)
            # A recursive type is written out twice, which is enough to show that it nests.
            target_depth = depth if following.count(reference) < 2 else self._max_depth
            plain = _both(plain, self.inline(target, target_depth, (*following, reference)))
        if node.get("nullable") is True and "type" not in node:
            return _any_of([plain, {"type": "null"}])
        return plain

    def _object_keywords(self, node: Schema, depth: int, following: tuple[str, ...]) -> Schema:
        plain: Schema = {}
        declared = node.get("properties")
        declared = dict(declared) if isinstance(declared, dict) else {}
        required = node.get("required")
        if isinstance(declared.get("required"), list):  # written one level too deep
            required = declared.pop("required")
        names = [*required] if isinstance(required, list) else []
        names += [name for name, each in declared.items() if _says_it_is_required(each)]
        if declared:
            plain["properties"] = {
                name: self.inline(each, depth, following)
                for name, each in declared.items()
                if each is not False
            }
        if names := [name for name in names if isinstance(name, str)]:
            plain["required"] = list(dict.fromkeys(names))
        others = node.get("additionalProperties")
        if not is_schema_map(node.get("patternProperties")):
            if isinstance(others, bool):
                plain["additionalProperties"] = others
            elif isinstance(others, dict):
                plain["additionalProperties"] = self.inline(others, depth, following)
        return plain

    def _resolve(self, reference: str) -> Any:
        """The target within this document. Anything else is unknown, and is never fetched."""
        if not reference.startswith("#"):
            return {}
        target: Any = self._document
        for step in unquote(reference[1:]).split("/"):
            if not step:
                continue
            if isinstance(target, list):
                target = {str(index): each for index, each in enumerate(target)}
            key = step.replace("~1", "/").replace("~0", "~")
            target = target.get(key, {}) if isinstance(target, dict) else {}
        return target


def _says_it_is_required(node: Any) -> bool:
    return isinstance(node, dict) and node.get("required") is True


def _any_of(branches: list[Schema]) -> Schema:
    distinct = list({repr(branch): branch for branch in branches}.values())
    if not distinct or {} in distinct:
        return {}
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def _both(first: Schema, second: Schema) -> Schema:
    """One schema for what two demand together. Where they differ, the first is kept."""
    merged = second | first
    if "properties" in first and "properties" in second:
        merged["properties"] = first["properties"] | {
            name: _both(first["properties"].get(name, {}), each)
            for name, each in second["properties"].items()
        }
    if "required" in first and "required" in second:
        merged["required"] = list(dict.fromkeys(first["required"] + second["required"]))
    if first.get("items") == {} and "items" in second:
        merged["items"] = second["items"]
    return merged


def _as_root(plain: Schema) -> Schema:
    """Providers take only an object at the root, so alternatives are folded into one."""
    demanded = [name for each in alternatives(plain) for name in each.get("required", ())]
    names = dict.fromkeys([*property_names(plain), *demanded])
    own = plain.get("properties", {})
    root: Schema = {
        "type": "object",
        "properties": {name: own.get(name) or property_schema(plain, name) for name in names},
    }
    root |= {key: plain[key] for key in ("description", "additionalProperties") if key in plain}

    choices = [branch.get("required", []) for branch in plain.get("anyOf", ())]
    always = set(plain.get("required", ()))
    if choices:
        always |= set(choices[0]).intersection(*choices)
    if required := [name for name in names if name in always]:
        root["required"] = required
    if choices and all(set(choice) - always for choice in choices):
        options = "; or ".join(" and ".join(choice) for choice in choices)
        root["description"] = f"{root.get('description', '')} Give {options}.".strip()
    return root
