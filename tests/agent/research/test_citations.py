import pytest

from vagus.agent.research.citations import check_report
from vagus.agent.research.evidence import Passage

EVIDENCE = [
    Passage("a.pdf, page 2", "The Leeds plant opened in 1998. It employs 1,200 people."),
    Passage("b.md", "Dr. Ada King founded the company in Oslo."),
    Passage('tables__query {"sql":"SELECT growth"}', "company | growth\nAcme | 0.2004"),
    Passage("年报.docx", "北京工厂2023年的排放量为120吨。"),
    Passage("简报.md", "北京工厂2023年的排放量为150吨。北京工厂2022年的排放量为100吨。"),
]


def body(draft, question="What is known?"):
    return check_report(draft, EVIDENCE, question).rpartition("\n\n## ")[0]


@pytest.mark.parametrize(
    "draft",
    [
        "The Leeds plant employs 1200 people [1].",
        "- Dr. Ada King founded it in Oslo.[2] The plant opened in 1998. [1]",
        "# A title with 99 in it\n\n**The answer**\nAcme's growth was 20% [3].",
        "利兹工厂于1998年开业[1]。",
        "北京工厂2022年的排放量为100吨。[5]",
    ],
)
def test_supported_claims_are_left_as_they_are(draft):
    assert body(draft) == draft


@pytest.mark.parametrize(
    "claim",
    [
        "The Leeds plant employs 4,000 people [1].",
        "Bob Smith sold the business to a Swiss bank [2].",
        "The moon is made of green cheese.",
        "The moon is made of green cheese [9].",
    ],
)
def test_invented_figures_words_and_citations_are_marked(claim):
    checked = body(f"The plant opened in 1998 [1]. {claim}")
    assert checked.endswith("**[unsupported]**") and checked.count("unsupported") == 1
    assert "[9]" not in checked


@pytest.mark.parametrize("citation", ["", " [1]", " [9]"])
def test_a_true_claim_gets_its_right_citation(citation):
    assert body(f"Ada King founded the company{citation}.") == "Ada King founded the company. [2]"


def test_a_conflict_is_marked_and_both_sources_are_listed():
    report = check_report("北京工厂2023年的排放量为120吨[4]。", EVIDENCE, "排放量是多少？")
    assert "与之矛盾 [5]" in report and "150吨" in report
    assert "- [4] 年报.docx\n- [5] 简报.md" in report and "a.pdf" not in report
