"""What the model reads: rules, worked examples, the tools in a line each, and the history."""

import json
from itertools import groupby

from msgspec import Struct

from vagus.catalog.schemas_repair import Schema
from vagus.events import Reply
from vagus.models.embedded.actions import write_reply
from vagus.models.embedded.examples import RULES, examples_for
from vagus.models.embedded.grammar import fields_in_order
from vagus.models.model import Request, ToolReturn, ToolSpec, UserTurn

_LONGEST_DESCRIPTION = 400  # characters, of a tool; half of that for a parameter
_DEEPEST_TYPE = 3


class Prompt(Struct, frozen=True):
    system: str
    turns: list[str]  # the user's and the model's in turn, the user's first and last


def write_prompt(request: Request) -> Prompt:
    """The schemas of the request's tools must be plain."""
    if not request.tools:
        system = _paragraphs(request.instructions or "You are a helpful assistant.", request.pinned)
        return Prompt(system, _turns(request, ""))
    return _with_examples(examples_for(request), request)


def write_prefix(request: Request) -> Prompt:
    """The start of every prompt that has these examples and tools."""
    return _with_examples(examples_for(request), Request(tools=request.tools))


def _with_examples(examples: tuple[Request, ...], request: Request) -> Prompt:
    conversations = (*examples, request)
    return Prompt(RULES, [turn for each in conversations for turn in _turns(each, _setting(each))])


def _setting(request: Request) -> str:
    tools = "\n".join(["New conversation. Tools:", *map(_signature, request.tools)])
    return _paragraphs(tools, request.instructions, request.pinned)


def _turns(request: Request, setting: str) -> list[str]:
    acting = bool(request.tools)
    turns = [setting]
    for _, messages in groupby(request.history, key=lambda each: isinstance(each, Reply)):
        for number, message in enumerate(messages):
            if isinstance(message, Reply):
                text = write_reply(message) if acting or message.calls else message.text
            else:
                text = _said(message, request)
            if number == 0 and (isinstance(message, Reply) or len(turns) > 1):
                turns.append(text)
            else:
                turns[-1] = _paragraphs(turns[-1], text)
    return turns


def _said(message: UserTurn | ToolReturn, request: Request) -> str:
    text = message.text + "\n[An attachment that you cannot open.]" * len(message.attachments)
    if isinstance(message, ToolReturn):
        if message.repeated:
            return f"The same as before: {text}\nDo not make this call again."
        if message.is_error:
            return f"Error: {text}\nFix the arguments and try again, or use another tool."
        return f"Result:\n{text}"
    if request.answer_schema:
        shape = _type(request.answer_schema, 0)
        text += f"\n\nGive the final answer as JSON of this form: {shape}"
    return f"Request: {text}" if request.tools else text


def _signature(tool: ToolSpec) -> str:
    description = _shortened(tool.description, _LONGEST_DESCRIPTION)
    return f"- {tool.name}({_fields(tool.schema, 0)}): {description}"


def _fields(schema: Schema, depth: int) -> str:
    required = schema.get("required", ())
    fields = []
    for name in fields_in_order(schema):
        each = schema["properties"][name]
        field = f"{name}{'' if name in required else '?'}: {_type(each, depth + 1)}"
        if "default" in each:
            field += f" = {json.dumps(each['default'], ensure_ascii=False)}"
        if "description" in each:
            field += f" /* {_shortened(each['description'], _LONGEST_DESCRIPTION // 2)} */"
        fields.append(field)
    return ", ".join(fields)


def _type(schema: Schema, depth: int) -> str:
    if "enum" in schema:
        return "|".join(json.dumps(value, ensure_ascii=False) for value in schema["enum"][:30])
    if "anyOf" in schema:
        return "|".join(_type(branch, depth) for branch in schema["anyOf"])
    if schema.get("items"):
        return f"[{_type(schema['items'], depth)}]"
    if schema.get("properties") and depth < _DEEPEST_TYPE:
        return f"{{{_fields(schema, depth)}}}"
    kind = schema.get("type", "any")
    return kind if isinstance(kind, str) else "|".join(kind)


def _shortened(text: str, length: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= length else f"{line[:length]}…"


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
