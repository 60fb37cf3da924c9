"""The console's Chinese, and the codes of the core's reasons and errors."""

import ast
import json
import random
import re

import msgspec
import pytest

from tests.support.scripted_model import call
from tests.support.site import rules, site
from vagus.models import provider
from vagus.server.api.codes import CATALOG, Coded, coded, coded_origin
from vagus.server.api.console import CONSOLE

SOURCE = CONSOLE.parents[1]
MESSAGES = json.loads(CATALOG.read_text(encoding="utf-8"))
PARAMETER = re.compile(r"\{\w+\}")
CHINESE = re.compile(r"[\u4e00-\u9fff]")


def test_every_text_of_the_console_is_translated_with_its_placeholders():
    chinese = (CONSOLE / "zh.js").read_text(encoding="utf-8")
    pairs = re.findall(r'^  "?(.+?)"?:\s+"(.+)",$', chinese, re.MULTILINE)
    code = "".join(it.read_text(encoding="utf-8") for it in CONSOLE.rglob("*.js"))
    used = set(re.findall(r'\bt\(\s*"([^"]+)"', code))
    assert used - dict(pairs).keys() == set()
    # Those after the comment are statuses and the like, which reach `t` as values.
    assert {key for key, _ in pairs[: chinese.partition("  //")[0].count('",\n')]} - used == set()
    for english, translated in pairs:
        assert set(PARAMETER.findall(english)) == set(PARAMETER.findall(translated)), english


def test_every_code_has_chinese_with_its_parameters_and_no_advice_for_a_terminal():
    for code, entry in MESSAGES.items():
        assert "core" not in entry or CHINESE.search(entry["zh"]), code
        assert len({frozenset(PARAMETER.findall(text)) for text in entry.values()}) == 1, code
        assert not re.search(r"--[a-z]", entry["zh"] + entry.get("en", entry.get("core"))), code


def test_every_code_is_found_in_its_sentence_and_the_core_still_writes_that():
    paths = [it for it in SOURCE.rglob("*.py") if "cli" not in it.parts[-4:]]
    source = "".join(path.read_text(encoding="utf-8") for path in paths)
    source = re.sub(r"""["']\n\s+f?["']""", "", source).replace("\\'", "'")
    for code, entry in MESSAGES.items():
        if "core" in entry:
            code_of = coded_origin if code.startswith("origin_") else coded
            assert code_of(PARAMETER.sub("7", entry["core"])).code == code
            # The core puts some sentences together from clauses, or around a verb or a noun.
            for clause in re.split(r'\{\w+\}|[.,:"]', entry["core"]):
                words = clause.split()
                halves = [(words[:at], words[at + 1 :]) for at in range(len(words))]
                assert " ".join(words) in source or any(
                    all(" ".join(half) in source for half in pair) for pair in halves
                ), (code, clause)


def sample(node):
    """The text of a string in the source, with 7 for each value."""
    if isinstance(node, ast.JoinedStr):
        return "".join(it.value if isinstance(it, ast.Constant) else "7" for it in node.values)
    return getattr(node, "value", None)


def test_every_refusal_of_the_api_and_every_decision_has_a_code():
    missing = []
    for path in [*(SOURCE / "server/api").rglob("*.py"), *(SOURCE / "guard").glob("*.py")]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            name = isinstance(node, ast.Call) and getattr(node.func, "id", "")
            text = name in ("HttpError", "Decision") and sample(node.args[1])
            # Chat Completions is for other programs, and --allow for the terminal.
            shown = isinstance(text, str) and path.stem != "completions" and "--allow" not in text
            if shown and not coded(text):
                missing.append(text)
    assert missing == [], f"Add these to {CATALOG.name}"


def test_every_notice_has_a_code():
    missing = []
    for path in [
        it for name in ("agent", "models", "runs") for it in (SOURCE / name).rglob("*.py")
    ]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            called = isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2]
            if called in ("Notice", "notify", "notify_once", "_notify", "_about"):
                text = sample(node.args[0])
                # One that is put together from clauses has its own test.
                if isinstance(text, str) and "outcome unknown" not in text and not coded(text):
                    missing.append(text)
    assert missing == [], f"Add these to {CATALOG.name}"


def in_chinese(value):
    if isinstance(value, str):
        return value
    template = MESSAGES[value.code]["zh"]
    return PARAMETER.sub(lambda name: in_chinese(value.params[name[0][1:-1]]), template)


@pytest.mark.parametrize(
    "failure", [provider.incomplete_reply, provider.filtered, provider.too_large]
)
def test_a_models_failure_is_all_chinese_also_within_a_fallbacks_notice(failure):
    line = provider.format_failure(failure(), "http://localhost", "")
    notice = f'Using the fallback "3", after this: model "1": {line} Then model "2": {line}'
    assert not re.search("[a-z]{3}", in_chinese(coded(notice)))


@pytest.mark.parametrize(
    ("origin", "chinese"),
    [
        ("paid / sum of paid, in the row of Isle of Man", "“Isle of Man”一行的 paid / paid 的总和"),
        ("mean of a or the parameter b, by its rank", "a 的平均值 或 宏参数 b，按名次选取"),
        ("Number of items, in each row", "每一行的 Number of items"),
    ],
)
def test_a_computed_origin_is_chinese_but_for_the_names_in_it(origin, chinese):
    assert in_chinese(coded_origin(origin)) == chinese
    assert coded("this or that") is None


def test_a_message_within_a_message_and_the_sentences_after_it_have_codes():
    found = coded("a__b needs approval: rule 0 (a.b) asks about it. An admin must approve. Hm")
    last = Coded("sentences", {"first": Coded("admin_approves", {}), "rest": "Hm"})
    asks = Coded("rule_asks", {"rule": "rule 0 (a.b)"})
    cause = Coded("sentences", {"first": asks, "rest": last})
    assert found == Coded("needs_approval", {"tool": "a__b", "cause": cause})
    assert coded("The disk is on fire.") is None


@pytest.mark.parametrize("seed", range(3))
def test_no_word_of_a_text_is_lost_in_its_code(seed):
    def worded(value):
        if isinstance(value, str):
            return value
        template = MESSAGES[value.code].get("core", "{first} {rest}")
        return PARAMETER.sub(lambda name: worded(value.params[name[0][1:-1]]), template)

    chance = random.Random(seed)
    sentences = [entry["core"] for entry in MESSAGES.values() if "core" in entry]
    for _ in range(50):
        text = " ".join(chance.sample(sentences, 3))
        text = PARAMETER.sub(lambda _: chance.choice([*sentences, *["x", '". ', ""] * 50]), text)
        assert worded(coded(text) or text).split() == text.split()


async def test_errors_approvals_and_events_carry_their_codes(tmp_path):
    script = [call("notes__wait"), call("notes__add", text="milk")]
    async with site(tmp_path, script, policy=rules(wait="deny")) as user:
        async with user.request("GET", "/v1/macros/nope") as response:
            error = (await response.json())["error"]
        assert (error["code"], error["params"]) == ("no_macro", {"name": "nope"})
        events = {each["type"]: each for each in await user.events(await user.start())}
        expected = msgspec.to_builtins(Coded("no_rule", {"tool": "notes__add"}))
        assert events["approval_required"]["coded"] == expected
        assert (await user.waiting())[0]["coded"] == expected
        assert events["tool_result"]["coded"]["params"]["cause"]["code"] == "rule_denies"
