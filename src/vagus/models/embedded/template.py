"""A conversation as the tokens that a model was trained to read."""

import re

from msgspec import Struct

from vagus.models.embedded.engine import Engine, Refused


class Template(Struct, frozen=True):
    """What stands between the texts of a conversation. Only these may hold control tokens."""

    start: str
    after_system: str
    after_user: str
    after_reply: str


async def find_template(engine: Engine) -> Template:
    """Ask the model's own template for a sample, as tool calls are plain text to it."""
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
        raise Refused("This model's chat template drops some messages. Name another model.")
    start, after_system, _, after_reply, after_user = parts
    return Template(start, after_system, after_user, after_reply)


async def encode(engine: Engine, template: Template, system: str, turns: list[str]) -> list[int]:
    """`turns` alternate between the user and the model, and begin and end with the user."""

    async def tokenize(text: str, **options: bool) -> list[int]:
        options = {"parse_special": False} | options
        readable = text.encode(errors="replace").decode()
        tokens: list[int] = (await engine.ask("/tokenize", content=readable, **options))["tokens"]
        return tokens

    after = [
        await tokenize(template.after_user, parse_special=True),
        await tokenize(template.after_reply, parse_special=True),
    ]
    tokens = await tokenize(template.start, parse_special=True, add_special=True)
    tokens += await tokenize(system)
    tokens += await tokenize(template.after_system, parse_special=True)
    for number, turn in enumerate(turns):
        tokens += await tokenize(turn) + after[number % 2]
    return tokens
