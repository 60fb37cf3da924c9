import pytest

from vagus.retrieval.steps import clauses, file_steps, without_file_names


@pytest.mark.parametrize(
    ("task", "steps"),
    [
        ("Give me a report on whales in ~/notes/whales.md", ["write a md file"]),
        (
            r"Read C:\sales\2026.XLSX and put the totals in 'totals.docx'.",
            ["read a Excel workbook", "create and save a Word document"],
        ),
        ("Make a chart from data/sales.csv", ["read a csv file"]),
        ("查一下天气，保存到~/天气.txt里", ["write a txt file"]),
        ("在 ./deck.pptx 生成一份介绍", ["create and save a PowerPoint presentation"]),
        ("Write a poem. Delete /tmp/old.txt", []),
        ("Read https://example.com/a/paper.pdf and www.example.com", []),
        ("Upload /tmp/a.txt to the storage account", []),
    ],
)
def test_a_named_file_is_read_or_written_as_the_nearest_verb_says(task, steps):
    assert file_steps(task) == steps


def test_a_file_counts_by_its_type_alone():
    assert without_file_names("play ~/git/commit.wav now") == "play a wav file now"


def test_a_request_is_split_only_if_it_has_several_clauses():
    assert clauses("list issues, please") == []
    assert clauses("list issues and close them") == ["list issues", "close them"]
    assert clauses("查询明天的天气，然后发一封邮件") == ["查询明天的天气", "发一封邮件"]
