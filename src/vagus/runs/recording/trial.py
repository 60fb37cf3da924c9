"""Tests a macro on the recorded results and on altered ones, without calling any tool."""

import json
import re
from random import Random
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from vagus.macros.interpreter import interpret, interpreter_pool
from vagus.protocol.result import Json, Result
from vagus.runs.recording.figures import DATE, find_figures
from vagus.runs.recording.parameters import YEAR, leaves
from vagus.runs.recording.steps import RecordedCall, RecordingChoices
from vagus.runs.recording.vocabulary import SETTING

if TYPE_CHECKING:
    from pydantic_monty import AsyncMonty

ALTERATIONS = ("other values", "more rows", "fewer rows", "reordered rows")


class TrialFailure(Struct, frozen=True):
    """Something that a macro got wrong in its test."""

    call: int
    argument: str  # empty if the fault is not in one argument
    problem: str


async def try_macro(
    code: str, calls: list[RecordedCall], user: str, choices: RecordingChoices
) -> list[TrialFailure]:
    """Return where a macro does not make the recorded calls, or lets an old value through."""
    async with interpreter_pool() as pool:
        failures = await _differences(pool, code, calls, choices)
        own = _figures([user, *choices.keep, *choices.parameters.values()])
        return failures or await _old_values(pool, code, calls, own)


async def _differences(
    pool: "AsyncMonty", code: str, calls: list[RecordedCall], choices: RecordingChoices
) -> list[TrialFailure]:
    made, error = await _replay(pool, code, calls, [call.result for call in calls])
    if len(made) < len(calls):
        return [TrialFailure(len(made), "", error or f"it does not call {calls[len(made)].tool}")]
    failures = [
        TrialFailure(index, name, f"on the recorded results, it is {made[index].get(name)!r:.200}")
        for index, call in enumerate(calls)
        for name, value in call.arguments.items()
        if name not in choices.model_steps and _plain(made[index].get(name)) != _plain(value)
    ]
    return failures or ([TrialFailure(len(calls) - 1, "", error)] if error else [])


async def _old_values(
    pool: "AsyncMonty", code: str, calls: list[RecordedCall], own: set[float]
) -> list[TrialFailure]:
    """Return the figures, other than the user's `own`, that stay when the results change."""
    asked = set(re.findall(r"\d+", str([call.arguments for call in calls if call.reads])))
    survivors: list[set[tuple[int, str, float]]] = []
    for alteration in ALTERATIONS:
        random = Random(alteration)
        results = [
            _altered(c.result, alteration, random, asked) if c.gives_data else c.result
            for c in calls
        ]
        made, _ = await _replay(pool, code, calls, results)
        if len(made) == len(calls) or any(not call.reads for call in calls[: len(made)]):
            survivors.append(set())
        old: set[float] = set()
        given = set(own)
        for index, (call, arguments) in enumerate(zip(calls, made, strict=False)):
            for name in call.arguments if old and not call.reads and survivors else ():
                same = _figures(call.arguments[name]) & _figures(arguments.get(name)) - given
                survivors[-1] |= {(index, name, v) for v in same if not SETTING.search(name)}
            if call.gives_data:
                given |= _figures(results[index])
                given |= _figures(call.arguments) if call.reads or not old else set()
                old |= _figures(call.result)
    # A new figure may equal an old one by chance, but not each time.
    return [
        TrialFailure(index, name, f"on altered results, it still has {value:g}")
        for index, name, value in sorted(set.intersection(*survivors) if len(survivors) > 1 else ())
    ]


async def _replay(
    pool: "AsyncMonty", code: str, calls: list[RecordedCall], results: list[Any]
) -> tuple[list[Json], str]:
    """Run a macro with these results for its calls. Return their arguments, and any error."""
    made: list[Json] = []

    async def answer(_key: str, tool: str, arguments: Json) -> Result:
        if len(made) < len(calls) and tool == calls[len(made)].tool:
            made.append(arguments)
            result = results[len(made) - 1]
            return Result.text(result if isinstance(result, str) else json.dumps(result))
        if tool.endswith("browser_snapshot"):
            return Result.text(_page_before(calls, results, len(made)))
        if tool == "ask_model":
            return Result.text("What the model writes.")
        return Result.text("the recorded run made no such call here", is_error=True)

    return made, (await interpret(code, {}, answer, calls[-1].at or 1, pool)).error


def _page_before(calls: list[RecordedCall], results: list[Any], position: int) -> str:
    """Return the latest snapshot that has the elements of the call at a position."""
    wanted = re.findall(r"'((?:f\d+)?e\d+)'", str(calls[min(position, len(calls) - 1)].arguments))
    for result in map(str, reversed(results[:position])):
        if "[ref=" in result and all(f"[ref={each}]" in result for each in wanted):
            return result
    named = re.findall(r"getByRole\('(\w+)', \{ name: '([^']*)'", str(calls[position].result))
    return "\n".join(
        f'- {r} "{name}" [ref={ref}]' for (r, name), ref in zip(named, wanted, strict=False)
    )


def _plain(value: Any) -> Any:
    """Return a value without the padding that aligns the columns of a text."""
    return re.sub(" +", " ", value) if isinstance(value, str) else value


def _figures(value: Any) -> set[float]:
    """Return the numbers in a value that are too long to be there by chance, but for dates."""
    texts = (DATE.sub(" ", str(each)) for _, each in leaves("", value))
    return {
        found.size
        for text in texts
        for found in find_figures(text)
        if found.digits > 2 and not YEAR.fullmatch(found.text)
    }


def _altered(value: Any, alteration: str, random: Random, asked: set[str]) -> Any:
    """Return a result with its lists changed as `alteration` says, and with other numbers.

    Years stay, and so do the numbers that the calls `asked` for.
    """

    def other(digits: str) -> str:
        if digits in asked or YEAR.fullmatch(digits):
            return digits
        return str(random.randrange(10 ** (len(digits) - 1), 10 ** len(digits)))

    def altered(part: Any) -> Any:
        if isinstance(part, dict):
            return {
                name: each if name == "columns" else altered(each) for name, each in part.items()
            }
        if isinstance(part, list):
            items = list(map(altered, part))
            if not items or not isinstance(items[0], list | dict) or alteration == "other values":
                return items
            if alteration == "more rows":
                return [_renamed(altered(items[0])), *items]
            return items[1:] if alteration == "fewer rows" else items[::-1]
        if isinstance(part, str):
            return re.sub(
                r"(?a)(?<![\w=/.-])\d{1,20}(?![\w/-])", lambda found: other(found[0]), part
            )
        if type(part) is float:
            return round(part * random.uniform(1.1, 3) + 1, 2)
        return int(other(str(abs(part)))) if type(part) is int else part

    return altered(value)


def _renamed(row: Any) -> Any:
    if isinstance(row, dict):
        return {name: _renamed(cell) for name, cell in row.items()}
    if isinstance(row, list):
        return list(map(_renamed, row))
    return f"Another {row}" if isinstance(row, str) else row
