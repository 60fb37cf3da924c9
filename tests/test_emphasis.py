from rich.console import Console

from vagus.cli.chat.screen import _markdown
from vagus.server.api.markdown import markdown_tree

TEXT = "**注意：**这是草稿"


def test_the_chat_and_the_console_both_read_bold_that_ends_in_chinese_punctuation():
    drawn = [each for each in Console().render(_markdown(TEXT)) if each.text.strip()]
    assert [(each.text.strip(), bool(each.style.bold)) for each in drawn] == [
        ("注意：", True),
        ("这是草稿", False),
    ]
    [paragraph] = markdown_tree(TEXT)
    strong, rest = filter(None, paragraph.children)
    assert (strong.tag, strong.children, rest) == ("strong", ["注意："], "这是草稿")
