"""How many real tools each provider can be offered: python -m benchmarks.tool_schemas FOLDER"""

import argparse
import json
import sys
import time
from pathlib import Path

from tests.support.provider_rules import BREACHES
from vagus.events import ProposedCall
from vagus.models.model import ToolSpec
from vagus.models.provider_tools import ProviderTools


def read_tools(folder: Path) -> list[ToolSpec]:
    with (folder / "tools.jsonl").open(encoding="utf-8") as lines:
        entries = [json.loads(line) for line in lines]
    tools = {}
    for entry in entries:
        server = entry["server"]
        while (name := f"{server}__{entry['name']}") in tools:  # also in another catalogue
            server += "-"
        tools[name] = ToolSpec(name, entry["description"] or "", entry["inputSchema"])
    return list(tools.values())


def problems(
    offering: ProviderTools, offered: ToolSpec, originals: dict[str, ToolSpec]
) -> list[str]:
    """What is lost on the way back: a call with every offered parameter must reach the original."""
    call = offering.from_provider(
        ProposedCall("", offered.name, dict.fromkeys(offered.schema["properties"]))
    )
    if call.tool not in originals:
        return ["its name does not map back"]
    declared = originals[call.tool].schema.get("properties", {})
    kept = (name for name, each in declared.items() if isinstance(each, dict))
    return [f"the parameter {name!r} is lost" for name in kept if name not in call.arguments]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds tools.jsonl")
    tools = read_tools(parser.parse_args().folder)
    originals = {tool.name: tool for tool in tools}
    all_legal = True
    for provider, breaches in BREACHES.items():
        as_published = sum(not any(breaches(tool.name, tool.schema)) for tool in tools)
        started = time.process_time()
        offering = ProviderTools(tools, gemini=provider == "gemini")
        seconds = time.process_time() - started
        legal = set()
        for tool in offering.tools:
            if found := [*breaches(tool.name, tool.schema), *problems(offering, tool, originals)]:
                print(f"  {tool.name}: {'; '.join(found)}")
            else:
                legal.add(tool.name)
        all_legal &= len(legal) == len(tools)
        print(
            f"{provider}: {len(legal)} of {len(tools)} legal ({as_published} as published), "
            f"converted in {seconds * 1000:.0f} ms"
        )
    return 0 if all_legal else 1


if __name__ == "__main__":
    sys.exit(main())
