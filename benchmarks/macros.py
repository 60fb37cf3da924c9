"""How replays of made-up reports end on other data: python -m benchmarks.macros"""

import asyncio

from tests.support.made_up_reports import judge_replays

SEEDS = range(1000, 1100)


def main() -> None:
    counts, _ = asyncio.run(judge_replays(SEEDS))
    for (kind, outcome), count in sorted(counts.items()):
        print(f"{kind} reports, {outcome}: {count}")


if __name__ == "__main__":
    main()
