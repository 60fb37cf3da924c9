"""Tools made from real OpenAPI documents: python -m benchmarks.openapi DATA_FOLDER"""

import argparse
import asyncio
import json
import re
import time
from pathlib import Path

import jsonschema_rs

from vagus.config.loading import load_config
from vagus.sources.openapi import OpenApiSource


def is_sound(tool: dict) -> bool:
    """A name that every provider takes, and a valid schema whose references all resolve."""
    try:
        jsonschema_rs.validator_for(tool["inputSchema"], offline=True)
    except (ValueError, jsonschema_rs.ReferencingError):
        return False
    return bool(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool["name"]))


async def measure(folder: Path) -> bool:
    lines = (folder / "expected.jsonl").read_text(encoding="utf-8").splitlines()
    print(f"{'document':40} {'expected':>8} {'tools':>6} {'sound':>6} {'CPU ms':>7}")
    passed = True
    for case in map(json.loads, lines):
        for file in filter(None, (case["file"], case["manifest"])):
            config = load_config({"api": {"openapi": str((folder / file).absolute())}})
            source = OpenApiSource(config.servers["api"], secrets=config.secrets)
            started = time.process_time()
            tools = (await source.listing()).tools
            spent = (time.process_time() - started) * 1000
            await source.close()
            names, sound = {tool["name"] for tool in tools}, sum(map(is_sound, tools))
            print(f"{file:40} {case['operations']:8} {len(names):6} {sound:6} {spent:7.1f}")
            passed &= case["operations"] == len(names) == sound
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds openapi/")
    raise SystemExit(not asyncio.run(measure(parser.parse_args().data / "openapi")))
