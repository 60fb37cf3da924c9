import pytest

from vagus.hub.search import ToolSearch
from vagus.retrieval.embedding import DEFAULT_MODEL, MULTILINGUAL_MODEL, OnnxEmbedder
from vagus.retrieval.encoder import find_model

TOOLS = [
    {"name": "git__showCommitLog", "description": "Shows history."},
    {"name": "sky__forecast", "description": "Weather for a city over the next days."},
    {"name": "bank__transfer", "description": "Move money between accounts."},
    {"name": "map__route", "description": "查询两个城市之间的驾车路线。"},
    {"name": "mail__send", "inputSchema": {"properties": {"to": {"description": "recipient"}}}},
    {"name": "odd__thing", "description": "\ud800", "inputSchema": {"properties": {"a": True}}},
]


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("commits", "git__showCommitLog"),
        ("recipients", "mail__send"),
        ("开车去上海的路线", "map__route"),
        ('name:"weather AND (\ud800', "sky__forecast"),
    ],
)
async def test_without_a_model_search_is_lexical_and_says_so(tmp_path, query, best):
    search = ToolSearch(str(tmp_path))
    assert await search.rank(query, TOOLS) == [best]
    assert "lexical" in search.notice and "model.onnx" in search.notice


async def test_search_follows_the_list_of_tools(tmp_path):
    search = ToolSearch(str(tmp_path))
    assert await search.rank("money", TOOLS) == ["bank__transfer"]
    assert await search.rank("money", TOOLS[:2]) == []
    assert await search.rank(" ", TOOLS) == []


@pytest.mark.full
async def test_meaning_finds_a_tool_that_shares_no_word_and_is_embedded_once(monkeypatch):
    search, tools = ToolSearch(None), [tool for tool in TOOLS if tool["name"] != "map__route"]
    assert (await search.rank("will it rain tomorrow", tools))[0] == "sky__forecast"
    assert search.notice is None
    english_only = ToolSearch(str(find_model(DEFAULT_MODEL).tokenizer.parent))
    assert await english_only.rank("开车去上海的路线", TOOLS) == ["map__route"]
    assert "multilingual" in english_only.notice

    embedded, embed = [], OnnxEmbedder.embed
    monkeypatch.setattr(
        OnnxEmbedder, "embed", lambda self, texts: embedded.extend(texts) or embed(self, texts)
    )
    assert (await ToolSearch(None).rank("pay my landlord", tools))[0] == "bank__transfer"
    assert embedded == ["pay my landlord"]


@pytest.mark.full
async def test_copies_of_one_tool_do_not_crowd_out_the_next_step():
    copies = [
        {"name": f"{server}__create_issue", "description": "Create an issue in a repository."}
        for server in "abcde"
    ]
    label = {"name": "a__add_label", "description": "Add a label to an issue."}
    tools = [*copies, label, *TOOLS]
    ranked = await ToolSearch(None).rank("create an issue and label it", tools)
    assert "a__add_label" in ranked[:2]
    assert set(ranked[:6]) == {tool["name"] for tool in [*copies, label]}


@pytest.mark.full
async def test_chinese_finds_tools_described_in_english_and_the_reverse():
    find_model(MULTILINGUAL_MODEL)  # a search waits only briefly for a download
    search = ToolSearch(None)
    assert (await search.rank("明天会下雨吗", TOOLS))[0] == "sky__forecast"
    assert (await search.rank("driving directions", TOOLS))[0] == "map__route"
    steps = await search.rank("查一下明天的天气，然后把钱转到另一个账户", TOOLS)
    assert set(steps[:2]) == {"sky__forecast", "bank__transfer"}


async def test_a_file_to_be_made_finds_the_tool_that_writes_it(tmp_path):
    tools = [*TOOLS, {"name": "disk__write", "description": "Store text under a path."}]
    ranked = await ToolSearch(str(tmp_path)).rank("give me the weather in ~/oslo.md", tools)
    assert set(ranked) == {"sky__forecast", "disk__write"}
