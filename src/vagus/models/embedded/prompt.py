"""The embedded model's prompt: rules, examples, tools and history, in its chat template."""

import json
import re
from itertools import pairwise

from msgspec import Struct

from vagus.models.embedded.actions import fields_in_order
from vagus.models.embedded.engine import Engine, EngineRefused
from vagus.models.embedded.examples import RULES, examples_for
from vagus.models.embedded.transcript import turns_of
from vagus.models.model import CompletionRequest, ToolSpec
from vagus.models.prompted import paragraphs
from vagus.protocol.schemas import Schema
from vagus.wording import shortened

_MAX_DESCRIPTION_LENGTH = 400  # characters, of a tool; half of that for a parameter
_MAX_TYPE_DEPTH = 3


class Template(Struct, frozen=True):
    """The delimiters between a conversation's messages. Only these may hold control tokens."""

    start: str
    after_system: str
    after_user: str
    after_reply: str


class EmbeddedPrompt(Struct, frozen=True):
    """A prompt as text, before the chat template is applied."""

    system: str
    turns: list[str]  # the user's and the model's in turn, the user's first and last


def build_prompt(request: CompletionRequest) -> EmbeddedPrompt:
    """Build the prompt for a request whose tool schemas have been through `plain_schema`."""
    if not request.tools:
        system = paragraphs(request.instructions or "You are a helpful assistant.", request.pinned)
        return EmbeddedPrompt(system, _turns(request, ""))
    return _with_examples(examples_for(request), request)


def build_prefix(request: CompletionRequest) -> EmbeddedPrompt:
    """Build the start that is shared by every prompt with this request's examples and tools."""
    return _with_examples(examples_for(request), CompletionRequest(tools=request.tools))


def _with_examples(
    examples: tuple[CompletionRequest, ...], request: CompletionRequest
) -> EmbeddedPrompt:
    turns = []
    for before, each in pairwise([CompletionRequest(), *examples, request]):
        turns += _turns(each, _preamble(each, has_same_tools=each.tools == before.tools))
    return EmbeddedPrompt(RULES, turns)


def _preamble(request: CompletionRequest, *, has_same_tools: bool) -> str:
    lines = ["New conversation. Tools:", *map(_format_tool, request.tools)]
    tools = "New conversation. The same tools." if has_same_tools else "\n".join(lines)
    return paragraphs(tools, request.instructions, request.pinned)


def _turns(request: CompletionRequest, preamble: str) -> list[str]:
    shape = _format_type(request.answer_schema, 0) if request.answer_schema else ""
    ending = shape and f"Give the final answer as JSON of this form: {shape}"
    first, *others = turns_of(request, ending)
    return [paragraphs(preamble, first), *others]


def _format_tool(tool: ToolSpec) -> str:
    description = _one_line(tool.description, _MAX_DESCRIPTION_LENGTH)
    return f"- {tool.name}({_format_fields(tool.schema, 0)}): {description}"


def _format_fields(schema: Schema, depth: int) -> str:
    required = schema.get("required", ())
    fields = []
    for name in fields_in_order(schema):
        each = schema["properties"][name]
        field = f"{name}{'' if name in required else '?'}: {_format_type(each, depth + 1)}"
        if "default" in each:
            field += f" = {json.dumps(each['default'], ensure_ascii=False)}"
        if "description" in each:
            field += f" /* {_one_line(each['description'], _MAX_DESCRIPTION_LENGTH // 2)} */"
        fields.append(field)
    return ", ".join(fields)


def _format_type(schema: Schema, depth: int) -> str:
    if "enum" in schema:
        return "|".join(json.dumps(value, ensure_ascii=False) for value in schema["enum"][:30])
    if "anyOf" in schema:
        return "|".join(_format_type(branch, depth) for branch in schema["anyOf"])
    if schema.get("items"):
        return f"[{_format_type(schema['items'], depth)}]"
    if schema.get("properties") and depth < _MAX_TYPE_DEPTH:
        return f"{{{_format_fields(schema, depth)}}}"
    kind = schema.get("type", "any")
    return kind if isinstance(kind, str) else "|".join(kind)


def _one_line(text: str, length: int) -> str:
    return shortened(" ".join(text.split()), length)


async def find_template(engine: Engine) -> Template:
    """Derive the delimiters by rendering a sample conversation with the model's template.

    The template's own support for tools is not needed, as calls are sent as plain text.
    """
    roles = ("system", "user", "assistant", "user")
    sample = await engine.ask(
        "/apply-template",
        messages=[{"role": role, "content": f"@{n}@"} for n, role in enumerate(roles)],
        chat_template_kwargs={"enable_thinking": False},
    )
    if "<|im_start|>" in sample["prompt"]:
        # Stock ChatML templates add today's date and a persona, which would spoil saved prefixes.
        no_thinking = "<think>\n\n</think>\n" if "<think>" in sample["prompt"] else ""
        next_user = "<|im_end|>\n<|im_start|>user\n"
        next_reply = f"<|im_end|>\n<|im_start|>assistant\n{no_thinking}"
        return Template("<|im_start|>system\n", next_user, next_reply, next_user)
    parts = re.split(r"@\d@", sample["prompt"])
    if len(parts) != len(roles) + 1:
        raise EngineRefused("its chat template drops some messages. Name another model.")
    start, after_system, _, after_reply, after_user = parts
    return Template(start, after_system, after_user, after_reply)


async def encode(engine: Engine, template: Template, system: str, turns: list[str]) -> list[int]:
    """Tokenize a conversation, parsing control tokens only in the template's delimiters.

    `turns` alternate between the user and the model, and begin and end with the user.
    """
    after = [
        await engine.tokenize(template.after_user, parse_special=True),
        await engine.tokenize(template.after_reply, parse_special=True),
    ]
    tokens = await engine.tokenize(template.start, parse_special=True, add_special=True)
    tokens += await engine.tokenize(system)
    tokens += await engine.tokenize(template.after_system, parse_special=True)
    for number, turn in enumerate(turns):
        tokens += await engine.tokenize(turn) + after[number % 2]
    return tokens
