"""The embedded model on BFCL: python -m benchmarks.function_calling DATA_FOLDER

The folder holds cases.jsonl. The first reply is scored as BFCL scores it, by its calls' names and
values. The prompt was tuned on the first 25 cases of each category, so the last 25 are asked.
"""

import argparse
import asyncio
import json
import re
from collections import defaultdict
from itertools import permutations
from pathlib import Path

from vagus.config.sections import ModelConfig
from vagus.events import ProposedCall
from vagus.models.embedded.model import open_embedded
from vagus.models.model import CompletionRequest, ToolSpec, UserTurn


def as_request(case: dict) -> CompletionRequest:
    def said_by(role: str) -> str:
        return "\n".join(each["content"] for each in case["question"] if each["role"] == role)

    tools = [ToolSpec(f["name"], f["description"], f["parameters"]) for f in case["functions"]]
    return CompletionRequest(
        instructions=said_by("system"),
        tools=tuple(tools),
        history=(UserTurn(said_by("user")),),
        max_tokens=600,
    )


def is_same(value: object, expected: object) -> bool:
    if isinstance(value, str) and isinstance(expected, str):
        ignored = r"[ ,./\-_*^]"
        return re.sub(ignored, "", value.lower()) == re.sub(ignored, "", expected.lower())
    if isinstance(value, list) and isinstance(expected, list):
        return len(value) == len(expected) and all(map(is_same, value, expected))
    if isinstance(value, dict) and isinstance(expected, dict):
        return fits(value, expected)
    return value == expected and isinstance(value, bool) == isinstance(expected, bool)


def fits(arguments: dict, choices: dict[str, list]) -> bool:
    """`choices` lists the right values of each argument, with "" if it may be left out."""
    return arguments.keys() <= choices.keys() and all(
        any(is_same(arguments.get(name, ""), each) for each in right)
        for name, right in choices.items()
    )


def is_right(calls: tuple[ProposedCall, ...], truth: list[dict]) -> bool:
    return len(calls) == len(truth) and any(
        all(
            not call.flaw and call.tool in wanted and fits(call.arguments, wanted[call.tool])
            for call, wanted in zip(order, truth, strict=True)
        )
        for order in permutations(calls)
    )


async def measure(folder: Path, each: int, config: ModelConfig) -> None:
    categories = defaultdict(list)
    for line in (folder / "cases.jsonl").read_text("utf-8").splitlines():
        case = json.loads(line)
        categories[case["category"]].append(case)

    scores = defaultdict(list)
    model = await open_embedded(config)
    try:
        # Categories take turns, so that a run that is stopped early is still balanced.
        for cases in zip(*(cases[-each:] for cases in categories.values()), strict=False):
            for case in cases:
                reply = await model.reply(as_request(case), lambda _: None)
                scores[case["category"]].append(is_right(reply.calls, case["ground_truth"]))
                print(case["id"], scores[case["category"]][-1], flush=True)
    finally:
        await model.close()

    print("\n| Category | Cases | Correct |\n|---|---|---|")
    for category, rows in scores.items():
        print(f"| {category} | {len(rows)} | {sum(rows)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--each", type=int, default=25, help="the last so many of each category")
    parser.add_argument("--model", default="local")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--tool-format", choices=["builtin", "template"], default="builtin")
    options = parser.parse_args()
    settings = {"threads": options.threads, "tool_format": options.tool_format}
    config = ModelConfig(name=options.model, settings=settings)
    asyncio.run(measure(options.folder, options.each, config))
