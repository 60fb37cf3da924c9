"""Writes a run's successful calls as a macro that a person can read and extend."""

import builtins
import keyword
import re
import textwrap
from collections.abc import Collection
from typing import Any

from msgspec import Struct

from vagus.agent.state import UNDO, CallState, RunState
from vagus.errors import ConfigError
from vagus.events import CallSent, UserMessage
from vagus.macros.files import FORMAT
from vagus.macros.tools import RUN_CODE
from vagus.protocol.content import value_of
from vagus.runs.references import KnownValues, ListPattern, Piece, ValueSource, to_literal

LINE_WIDTH = 100

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DATE = re.compile(
    r"(?<!\d)(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|(?:19|20)\d\d(?:[-/]W?\d\d|[01]\d[0-3]\d|[- ]?Q[1-4]))(?!\d)"
    r"|(?:\d{4}\s*年\s*)?\d\d?\s*月(?:\s*\d\d?\s*[日号])?"
    rf"|\b(?:\d\d? )?(?:{_MONTHS})[a-z]*\.? \d{{1,4}}(?:st|nd|rd|th)?(?:,? \d{{4}})?"
    rf"|\b\d\d?(?:st|nd|rd|th)? (?:{_MONTHS})[a-z]*",
    re.IGNORECASE,
)
_EXTENSION = re.compile(r"(?:^|(?<=\s))\.[a-z]\w{0,4}$")  # all that is left of f"{name}.md"
_RESERVED = {*keyword.kwlist, "ask_model", "call", "item", "json", "main", "re"}
_VERB_PREFIX = re.compile(r"^(get|fetch|find|list|look_?up|search|query|read|create|load)_")


class Recording(Struct, frozen=True):
    """The source code of a recorded macro, and notes for the user."""

    code: str
    notes: list[str]  # warnings about what stays fixed on every replay


def record_macro(
    run_id: str, state: RunState, parameters: dict[str, str], composed: Collection[str] = ()
) -> Recording:
    """Generate a macro that repeats the run's successful tool calls.

    `parameters` maps each macro parameter to the value that it had in the run. `composed` names the
    arguments that the model is to write anew on each replay.
    """
    calls = [
        (call, call.sent) for call in state.sent if call.sent and _is_recordable(call, call.sent)
    ]
    if not calls:
        raise ConfigError(f"Run {run_id} has no successful call to record.")
    for name, value in parameters.items():
        if not name.isidentifier() or name in _RESERVED or not value:
            raise ConfigError(f'"{name}" cannot be a parameter. Give a plain name and its value.')
    if unknown := set(composed) - {name for _, sent in calls for name in sent.arguments}:
        raise ConfigError(f"No call of run {run_id} has the argument {', '.join(sorted(unknown))}.")

    messages = (each for each in state.threads[""].history if isinstance(each, UserMessage))
    task = "\n".join(each.text for each in messages if each.by != "vagus")
    writer = _MacroWriter(task, parameters, composed)
    for call, sent in calls:
        writer.add_call(call, sent, last=call is calls[-1][0])
    if unused := [name for name in parameters if name not in writer.used]:
        raise ConfigError(
            f'No call of run {run_id} holds "{parameters[unused[0]]}", so {unused[0]} would change '
            f"nothing. Give the value as the calls have it: vagus show {run_id}"
        )
    schemas = {sent.origin["id"]: sent.origin["schema"] for _, sent in calls}
    return Recording(writer.render(run_id, schemas), writer.notes)


def _is_recordable(call: CallState, sent: CallSent) -> bool:
    """Return whether this is a successful tool call, and neither a nested call nor an undo."""
    succeeded = call.result is not None and not call.result.is_error
    return (
        succeeded and sent.origin["kind"] == "tool" and "/" not in call.id and UNDO not in call.id
    )


class _MacroWriter:
    """Builds a macro's source code, one call at a time."""

    def __init__(self, task: str, parameters: dict[str, str], composed: Collection[str]) -> None:
        self.notes: list[str] = []
        self.used: set[str] = set()
        self._task = task
        self._parameters = parameters
        self._composed = composed
        self._known = KnownValues(parameters, task)
        self._types: dict[str, type] = {}  # of the parameters that are not text
        self._names = {*_RESERVED, *dir(builtins), *parameters}
        self._variables: dict[str, str] = {}  # by the code that they stand for
        self._results: list[str] = []
        self._lines: list[str] = []
        self._current_argument = ""  # names the tool and argument in notes

    def add_call(self, call: CallState, sent: CallSent, *, last: bool) -> None:
        """Append the statement for one call. The last call's result is the macro's."""
        tool = sent.origin["id"]
        self._names.add(tool)
        argument_code = {}
        for name, value in sent.arguments.items():
            self._current_argument = f"{tool}: `{to_literal(name)[1:-1]}`"
            if name in self._composed:
                argument_code[name] = self._ask_model_variable(name, tool, value)
            elif tool == RUN_CODE and name == "code":
                argument_code[name] = to_literal(value)
                self._note("is a program that the model wrote, and stays as it is.")
            else:
                argument_code[name] = self._expression(name, value)
        if self._writes_fixed_path(sent, argument_code):
            self._current_argument, argument_code["overwrite"] = f"{tool}: `overwrite`", "True"
            self._note("is added, so that each replay replaces the file that this run made.")

        if all(
            each.isidentifier() and not keyword.iskeyword(each) for each in (tool, *argument_code)
        ):
            opening, items, closing = (
                f"{tool}(",
                [f"{k}={v}" for k, v in argument_code.items()],
                ")",
            )
        else:
            items = [f"{to_literal(name)}: {code}" for name, code in argument_code.items()]
            opening, closing = f"call({to_literal(tool)}, {{", "})"
        variable = self._new_name(_VERB_PREFIX.sub("", sent.origin["name"]))
        self._add_statement(f"{'return' if last else f'{variable} ='} {opening}", items, closing)
        assert call.result
        self._known.add_result(variable, value_of(call.result.content, call.result.structured))
        self._results.append(variable)

    def render(self, run_id: str, schemas: dict[str, str]) -> str:
        """Return the whole macro file. `schemas` has a digest of each tool's schema."""
        task = " ".join(self._task.split())
        for name, value in self._parameters.items():
            task = task.replace(value, f"{{{name}}}")
        summary = textwrap.shorten(task, 400, placeholder=" …") if " " in task[:390] else task[:400]
        docstring = f"{textwrap.fill(summary, LINE_WIDTH - 3)}\n\nRecorded from run {run_id}.\n"
        signature = []
        for name, value in self._parameters.items():
            kind = self._types.get(name, str)
            signature.append(
                f"{name}: {kind.__name__} = {to_literal(value) if kind is str else value}"
            )
        body = "\n".join(f"    {line}" for line in self._lines)
        used = [
            name for name, call in (("json", "json.dumps("), ("re", "re.search(")) if call in body
        ]
        digests = "".join(
            f"    {to_literal(tool)}: {to_literal(each)},\n" for tool, each in schemas.items()
        )
        sections = [
            '"""' + "\n".join(to_literal(line)[1:-1] for line in docstring.split("\n")) + '"""',
            "\n".join(f"import {name}" for name in used),
            f"\ndef main({', '.join(signature)}):\n{body}\n",
            f"FORMAT = {FORMAT}\n# A replay says so if a tool's schema is no longer this one.\n"
            f"SCHEMAS = {{\n{digests}}}\n",
        ]
        return "\n\n".join(filter(None, sections))

    def _writes_fixed_path(self, sent: CallSent, argument_code: dict[str, str]) -> bool:
        """Return whether a bundled tool would refuse a replay because its output file exists.

        Only a constant path counts: one that varies must not be overwritten unasked.
        """
        target = "path" if sent.origin["name"] in ("write_file", "create") else "output"
        if (
            not sent.origin["bundled"]
            or target not in argument_code
            or sent.arguments.get("overwrite")
        ):
            return False
        return argument_code[target] == to_literal(sent.arguments[target])

    def _expression(self, name: str, value: Any) -> str:
        """Return code for an argument's value, in terms of parameters and earlier results."""
        if source := self._known.find_source(name, value):
            if source.root in self._parameters and isinstance(value, int | float):
                self._types[source.root] = type(value)
            elif source.root in self._parameters and source.root in self._types:
                return f"str({self._code(source)})"
            return self._code(source)
        if isinstance(value, dict):
            fields = (
                f"{to_literal(key)}: {self._expression(key, each)}" for key, each in value.items()
            )
            return f"{{{', '.join(fields)}}}"
        if isinstance(value, list):
            if each := self._known.find_projection(value):
                items, part = each
                return f"[{part.code()} for item in {self._code(items)}]"
            return f"[{', '.join(self._expression(name, each) for each in value)}]"
        if not isinstance(value, str):
            self._note_constant(str(value) if type(value) in (int, float) else "")
            return repr(value)
        pieces = self._known.split_text(value)
        self._note_constant(" … ".join(piece for piece in pieces if isinstance(piece, str)))
        return self._string_code(tuple(pieces))

    def _string_code(self, pieces: tuple[Piece, ...]) -> str:
        if all(isinstance(piece, str) for piece in pieces):
            return to_literal("".join(map(str, pieces)))
        return f'f"{"".join(map(self._f_string_part, pieces))}"'

    def _f_string_part(self, piece: Piece) -> str:
        """Return one piece of an f-string. Code with quotes of its own gets a variable first."""
        if isinstance(piece, str):
            return to_literal(piece)[1:-1].replace("{", "{{").replace("}", "}}")
        if isinstance(piece, ListPattern):
            items = self._code(piece.items)
            each = f"{self._string_code(piece.pieces)} for item in {items}"
            joined = f"{to_literal(piece.separator)}.join({each})"
            return f"{{{self._variable(f'{piece.items.name}_text', joined)}}}"
        code, part = self._code(piece), piece.name if piece.path else "text"
        if piece.root == "item":
            return "{" + code.replace('"', "'") + "}"
        if re.fullmatch(r"[\w.()]+", code):
            return f"{{{code}}}"
        return f"{{{self._variable(f'{piece.root}_{part}', code)}}}"

    def _code(self, source: ValueSource) -> str:
        self.used.add(source.root)
        if source.item and source.root != "item":
            items, index = source.item
            self._note(f"always takes item {index + 1} of {items.code()}.")
        return self._variables.get(source.code(), source.code())

    def _ask_model_variable(self, name: str, tool: str, example: Any) -> str:
        """Add a statement in which a model writes the argument, and return its variable."""
        if not isinstance(example, str):
            raise ConfigError(
                f"The argument {name} of {tool} is not text, so no model can write it."
            )
        self.used |= set(self._parameters)
        prompt: list[Piece] = [
            "The task: ",
            *KnownValues(self._parameters, "").split_text(self._task),
        ]
        for variable in self._results:
            prompt += [f"\n{variable}: ", ValueSource(variable)]
        prompt.append(f"\nAnswer with only the `{name}` for {tool}. Last time it was:\n{example}")
        return self._variable(name, f"ask_model({self._string_code(tuple(prompt))})")

    def _note_constant(self, constant: str) -> None:
        """Warn about a constant that holds a date, or words that are not in the task."""
        self._known.add_constants(constant)
        words = re.findall(r"\w+", _EXTENSION.sub("", constant).casefold())
        if date := _DATE.search(constant):
            self._note(f"holds the date {date[0]}, which stays the same on every replay.")
        elif any(word not in self._task.casefold() for word in words):
            excerpt = " ".join(constant.split())
            excerpt = excerpt if len(excerpt) < 40 else f"{excerpt[:39]}…"
            self._note(
                f"has text that the model composed, which stays constant: {to_literal(excerpt)}"
            )

    def _note(self, remark: str) -> None:
        note = " ".join(f"{self._current_argument} {remark}".split())
        if note not in self.notes:
            self.notes.append(note)
            self._lines.append(f"# {note.partition(': ')[2]}")

    def _variable(self, name_hint: str, code: str) -> str:
        """Return the variable that holds `code`, assigning it on first use."""
        if code not in self._variables:
            self._variables[code] = self._new_name(name_hint)
            self._lines.append(f"{self._variables[code]} = {code}")
        return self._variables[code]

    def _new_name(self, name_hint: str) -> str:
        stem = re.sub(r"\W+", "_", name_hint).strip("_")
        stem = stem if stem.isidentifier() else "result"
        name, number = stem, 1
        while name in self._names:
            number += 1
            name = f"{stem}_{number}"
        self._names.add(name)
        return name

    def _add_statement(self, opening: str, items: list[str], closing: str) -> None:
        line = f"{opening}{', '.join(items)}{closing}"
        if len(line) + 4 <= LINE_WIDTH:
            self._lines.append(line)
        else:
            self._lines += [opening, *(f"    {item}," for item in items), closing]
