"""Write a pull request for the current folder's branch, and keep it up to date with edits."""

import asyncio
import sys
from pathlib import Path

import vagus


async def main() -> None:
    async with vagus.Host.from_config(Path(__file__).with_name("vagus.json")) as host:
        prompt = await host.prompt("git__generate_pr")
        *loaded, request = (message["content"] for message in prompt["messages"])
        pins = [block["resource"]["uri"] for block in loaded]
        async with host.conversation(pins=pins) as conversation:
            while True:
                print(await conversation.run(request["text"]), flush=True)
                print("\nEdit a file and press Enter, or Ctrl-D to end.", file=sys.stderr)
                if not await asyncio.to_thread(sys.stdin.readline):
                    return


asyncio.run(main())
