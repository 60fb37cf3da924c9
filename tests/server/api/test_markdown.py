import random

import pytest

from tests.support.site import site
from vagus.server.api.markdown import MAX_CHARACTERS, MAX_DEPTH, markdown_tree

MARKS = ["*", "**", "_", "`", "```", "[", "](", ")", "|", "-", "- ", "1. ", "> ", "\n", " ", "a"]
MARKS += ["<b>", "javascript:", "\\", "~~", "!", "好", "：", "#"]


def outline(nodes):
    return "".join(
        node if isinstance(node, str) else f"{node.tag}({outline(node.children)})" for node in nodes
    )


def elements(nodes, depth=1):
    for node in nodes:
        if not isinstance(node, str):
            yield node, depth
            yield from elements(node.children, depth + 1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a_b_c *i* `x*y*` 2 * 3", "p(a_b_c em(i) code(x*y*) 2 * 3)"),
        ("- a\n  - b\n- c", "ul(li(aul(li(b)))li(c))"),
        ("1. a\n\n   ```\n   x\n\n   y\n   ```", "ol(li(p(a)pre(x\n\ny)))"),
        (
            "a | b\n-|-\n`x` | 1 \\| 2",
            "table(thead(tr(th(a)th(b)))tbody(tr(td(code(x))td(1 | 2))))",
        ),
        ("**注意：**这是**“重点”**吗", "p(strong(注意：)这是strong(“重点”)吗)"),
        ("<b>x</b> &amp; ![a](http://e/a.png)", "p(<b>x</b> & a(a))"),
        ("[a](javascript:alert(1))", "p([a](javascript:alert(1)))"),
    ],
)
def test_markdown_becomes_a_tree(text, expected):
    assert outline(markdown_tree(text)) == expected


def test_any_text_gives_a_shallow_tree_with_no_script():
    chance = random.Random(1)
    noise = ["".join(chance.choices(MARKS, k=40)) for _ in range(200)]
    for text in [*noise, *(mark * 300 for mark in MARKS), f"{'*' * 999}a{'*' * 999}"]:
        for node, depth in elements(markdown_tree(text)):
            assert depth <= MAX_DEPTH + 1 and not node.href.startswith("javascript")


async def test_blocks_know_their_lines_and_too_much_is_refused(tmp_path):
    async with site(tmp_path) as user:
        [tree] = (await user.post("markdown", texts=["a\r\n\r\n3. b\n\n---"]))["trees"]
        assert [(each["line"], each.get("start")) for each in tree] == [
            (0, None),
            (2, 3),
            (4, None),
        ]
        await user.post("markdown", 413, texts=["a" * MAX_CHARACTERS, "b"])
