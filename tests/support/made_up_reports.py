"""Makes up tables and reports on them, and judges a replay by writing the report again.

The reports are written here with `decimal`, and share no code with what they test.
"""

import re
from collections import Counter
from decimal import ROUND_HALF_UP, Decimal
from random import Random

from tests.support.recording import Stopped, recorded, replayed, rows

NAMES = [
    ["North", "South", "East", "West", "Central", "Overseas", "New Territories"],
    ["Laptops", "Phones", "Tablets", "Cables", "Watches", "Printers", "Chairs"],
    ["华北", "华南", "华东", "西南", "东北", "海外", "西北"],
]
OPINIONS = [
    "{first} carried the month.",
    "Keep an eye on {last}.",
    "A solid month all round.",
    "We expect {guess} next month.",
    "{last}需要加把劲。",
    "整体形势喜人。",
]


def written(value, places, group=""):
    rounded = Decimal(value).quantize(Decimal(1).scaleb(-places), ROUND_HALF_UP)
    return f"{rounded + 0:{group}f}"


AMOUNTS = [
    lambda v: written(v, 2),
    lambda v: written(v, 2, ","),
    lambda v: "$" + written(v, 0, ","),
    lambda v: "¥" + written(v, 2, ","),
    lambda v: written(v / 1000, 1) + "k",
    lambda v: written(v / 10000, 2) + "万元",
    lambda v: written(v, 2, ",").translate(str.maketrans(",.", ".,")) + " EUR",
]


def make_table(random, names):
    """Rows of a name, this year's amount, last year's, and a number of orders."""
    amounts = [Decimal(n) / 100 for n in random.sample(range(1_000_000, 9_000_000), 2 * len(names))]
    return [(name, amounts.pop(), amounts.pop(), random.randint(2, 60)) for name in names]


def write_report(style, table):
    """Return a report whose wording depends only on `style`, and whether it has an opinion."""
    random = Random(style)
    chinese = random.random() < 0.4
    amount, places = random.choice(AMOUNTS), random.choice([0, 1, 1, 2])
    total, before = (sum(row[n] for row in table) for n in (1, 2))
    by_amount = sorted(table, key=lambda row: -row[1])

    def percent(value):
        return written(value * 100, places) + "%"

    def change(now, then):
        words = ("增长", "下降") if chinese else ("up ", "down ")
        return words[now < then] + percent(abs(now / then - 1))

    cells = random.sample(
        [
            lambda r: f"{r[3]}笔订单" if chinese else f"{r[3]} orders",
            lambda r: ("占比" if chinese else "share ") + percent(r[1] / total),
            lambda r: change(r[1], r[2]),
            lambda r: ("去年" if chinese else "last year ") + amount(r[2]),
        ],
        random.randint(0, 3),
    )
    layout = random.choice(
        ["- {1}: {2}", "{0}. {1} — {2}", "| {1} | {2} |", "{1}：{2}", "**{1}** {2}"]
    )
    between = " | " if "|" in layout else "，" if chinese else ", "
    lines = [
        layout.format(n, row[0], between.join([amount(row[1]), *(cell(row) for cell in cells)]))
        for n, row in enumerate(by_amount if "{0}" in layout else table, 1)
    ]
    top, bottom, orders = by_amount[0], by_amount[-1], sum(row[3] for row in table)
    sentences = [
        (f"Total sales were {amount(total)}.", f"销售额合计{amount(total)}。"),
        (
            f"Overall, sales were {change(total, before)} on last year.",
            f"整体同比{change(total, before)}。",
        ),
        (f"The average was {amount(total / len(table))}.", f"平均{amount(total / len(table))}。"),
        (f"The report covers {len(table)} regions.", f"共{len(table)}个地区。"),
        (f"We had {orders} orders in total.", f"订单共计{orders}笔。"),
        (f"{top[0]} was highest, at {amount(top[1])}.", f"{top[0]}最高，为{amount(top[1])}。"),
        (
            f"The lowest was {bottom[0]} ({amount(bottom[1])}).",
            f"最低的是{bottom[0]}（{amount(bottom[1])}）。",
        ),
    ]
    parts = [
        "\n".join(lines),
        *(s[chinese] for s in random.sample(sentences, random.randint(1, 4))),
    ]
    opinion = random.choice(OPINIONS) if random.random() < 0.2 else ""
    parts.append(opinion.format(first=top[0], last=bottom[0], guess=amount(total * 11 / 7)))
    random.shuffle(parts)
    greeting, end = (
        ("各位好：", "请查收，谢谢！") if chinese else ("Hi team,", "Best regards,\nAnn")
    )
    return "\n\n".join([greeting, *filter(None, parts), end]), bool(opinion)


def as_result(table, shape):
    columns = ["region", "amount", "last_year", "orders"]
    plain = [(name, float(now), float(then), orders) for name, now, then, orders in table]
    if shape == "query":
        return rows(" ".join(columns), *plain)
    if shape == "objects":
        return {"items": [dict(zip(columns, row, strict=True)) for row in plain]}
    return "\n".join(",".join(map(str, row)) for row in [columns, *plain])


def _meaning(report):
    """A report without separators and closing zeros, whose use a recording need not show."""
    return re.sub(r"(?<=\d),(?=\d{3})|(?<=\.\d)0(?!\d)|\.0+(?!\d)", "", report)


async def judge_replays(seeds):
    """Count how replays end, by whether the report had an opinion. Also return the wrong ones."""
    counts, wrong = Counter(), []
    for seed in seeds:
        random = Random(f"table {seed}")
        names = random.sample(random.choice(NAMES), 7)
        size, shape = random.randint(2, 5), random.choice(["query", "query", "objects", "csv"])
        old = make_table(random, names[:size])
        body, opinion = write_report(seed, old)
        calls = [("query", {}, as_result(old, shape)), ("send", {"body": body}, "ok")]
        recording = await recorded("Mail the sales report", calls)
        for later in (names[:size], names[: size + 2][::-1], names[1 : max(size, 3)]):
            new = make_table(random, later)
            try:
                sent = (await replayed(recording, {"query": as_result(new, shape)}))["body"]
                right = not opinion and _meaning(sent) == _meaning(write_report(seed, new)[0])
                outcome = "right" if right else "wrong"
            except Stopped as stop:
                sent, outcome = str(stop), "stopped"
            counts["opinion" if opinion else "plain", outcome] += 1
            if outcome == "wrong":
                wrong.append((seed, body, sent, write_report(seed, new)[0]))
    return counts, wrong
