from vagus.agent.research.evidence import Passage
from vagus.agent.research.excerpts import MAX_EXCERPTS, excerpts
from vagus.retrieval.terms import Analyzer


def test_an_excerpt_keeps_the_sentence_that_answers_and_the_order():
    filler = "Tarkovsky made a long and slow film about water. " * 30
    passage = Passage("Tarkovsky", f"He was a director. {filler}He was buried near Paris.")
    found = excerpts([passage] * 5, "Where was Tarkovsky buried?", Analyzer())
    assert len(found) == MAX_EXCERPTS
    assert found[0].text.startswith("He was a director. ")
    assert found[0].text.endswith("He was buried near Paris.")
    assert len(found[0].text) < len(filler) / 3


def test_chinese_is_cut_at_its_own_full_stops():
    passage = Passage("年报.md", "公司成立于北京。" * 40 + "去年的排放量是120吨。")
    (found,) = excerpts([passage], "排放量是多少？", Analyzer())
    assert found.text.endswith("去年的排放量是120吨。") and len(found.text) < 160
