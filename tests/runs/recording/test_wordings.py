"""Claims that are made of harmless words, and harmless text that must not stop a replay."""

import pytest

from tests.support.recording import Stopped, recorded, replayed, rows

COLUMNS = "city total"
OLD = rows(COLUMNS, ("Bonn", 7310.25), ("Lima", 5120.65), ("Pune", 840.5))
NEW = rows(COLUMNS, ("Bonn", 1410.35), ("Lima", 9230.45), ("Pune", 6150.85))
LIST = "Bonn: 7,310.25\nLima: 5,120.65\nPune: 840.50\n"
NEW_LIST = "Bonn: 1,410.35\nLima: 9,230.45\nPune: 6,150.85\n"


async def replay(body, task="Mail the totals", old=OLD, new=NEW):
    recording = await recorded(task, [("query", {}, old), ("send", {"body": body}, "ok")])
    return (await replayed(recording, {"query": new}))["body"]


@pytest.mark.parametrize(
    "body",
    [
        LIST + "Sales were 13,271.40, with growth in every city.",
        LIST + "Sales of 13,271.40 reached the budget",
        LIST + "The table shows a profit.",
        LIST + "# A month of growth",
        LIST + "The data shows revenue as per last month.",
        LIST + "Thanks everyone, what a month",
        LIST + "Sales were above the total of 13,271.40.",
        LIST + "合计13,271.40元，已完成本月预算。",
        LIST + "数据可见，各地区全部实现利润。",
        LIST + "各位好，业绩喜人",
        LIST + "Thanks, Stellar Work All Round",
        LIST.replace("\n", " (growth)\n"),
        [["Bonn", 7310.25, "完成"], ["Lima", 5120.65, "完成"], ["Pune", 840.5, "完成"]],
    ],
)
async def test_a_claim_in_neutral_words_stops_the_replay(body):
    with pytest.raises(Stopped, match="cannot renew"):
        await replay(body)


@pytest.mark.parametrize(
    ("task", "body"),
    [
        ("Say how far ahead each city is", LIST.replace(":", " is ahead at")),
        ("Mail the totals, marking the busy ones", LIST.replace("\n", ", busy\n")),
        ("Mark each as on schedule or slipping", LIST.replace("\n", ", on schedule\n")),
    ],
)
async def test_a_word_of_the_task_is_no_constant_when_it_is_said_of_a_row(task, body):
    with pytest.raises(Stopped, match="cannot renew"):
        await replay(body, task)


@pytest.mark.parametrize(
    "form",
    [
        "Hi Dana,\nBelow is a quick recap:\n{}Let me know if you'd like more details.\nBest,\nSam",
        "王总，您好：\n## 一、总体情况\n{}以上，请您过目。\n小李",
        "<h2>Sales overview</h2>\n<p>\n{}</p>",
    ],
)
async def test_greetings_headings_and_signatures_are_repeated(form):
    assert await replay(form.format(LIST)) == form.format(NEW_LIST)


async def test_a_column_of_ranks_is_counted_again():
    sent = await replay("| 1 | Bonn | 7310.25 |\n| 2 | Lima | 5120.65 |\n| 3 | Pune | 840.50 |")
    assert sent == "| 1 | Lima | 9230.45 |\n| 2 | Pune | 6150.85 |\n| 3 | Bonn | 1410.35 |"


async def test_a_sum_in_a_cell_is_not_rounded_to_the_decimals_that_it_happened_to_have():
    sent = await replay([*OLD["rows"], ["Total", 13271.4]])
    assert sent[-1] == ["Total", 16791.65]


async def test_a_small_figure_gets_the_separator_of_its_neighbours_unless_it_is_an_id():
    old, new = (
        rows("invoice total tax", row) for row in [(987, 7310.25, 512.35), (1002, 19230.45, 1346.1)]
    )
    sent = await replay("Invoice 987: total 7,310.25, tax 512.35", old=old, new=new)
    assert sent == "Invoice 1002: total 19,230.45, tax 1,346.10"


async def test_an_id_of_the_only_row_is_not_taken_for_a_sum():
    old = rows("invoice total", (987, 7310.25))
    new = rows("invoice total", (1002, 19230.45), (1003, 15.5))
    with pytest.raises(Stopped, match="now has 2 rows"):
        await replay("Invoice 987: total 7,310.25", old=old, new=new)
