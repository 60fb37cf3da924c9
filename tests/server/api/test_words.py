"""The console's Chinese, and the codes of the core's reasons and errors."""

import ast
import json
import random
import re

import msgspec
import pytest

from tests.support.scripted_model import call
from tests.support.site import rules, site
from vagus.server.api.app import CONSOLE
from vagus.server.api.codes import CATALOG, Coded, coded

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
    paths = [it for it in SOURCE.rglob("*.py") if not {"cli", "toolbox"} & set(it.parts[-4:])]
    source = "".join(path.read_text(encoding="utf-8") for path in paths)
    source = re.sub(r"""["']\n\s+f?["']""", "", source).replace("\\'", "'")
    for code, entry in MESSAGES.items():
        if "core" in entry:
            assert coded(PARAMETER.sub("7", entry["core"])).code == code
            # The core puts some sentences together from clauses, or around a verb or a noun.
            for clause in re.split(r'\{\w+\}|[.,:"]', entry["core"]):
                words = clause.split()
                halves = [(words[:at], words[at + 1 :]) for at in range(len(words))]
                assert " ".join(words) in source or any(
                    all(" ".join(half) in source for half in pair) for pair in halves
                ), (code, clause)


def test_every_refusal_of_the_api_and_every_decision_has_a_code():
    def sample(node):
        if isinstance(node, ast.JoinedStr):
            return "".join(map(part, node.values))
        return getattr(node, "value", None)

    def part(node):
        return node.value if isinstance(node, ast.Constant) else "7"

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
