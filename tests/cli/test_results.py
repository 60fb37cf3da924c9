from vagus.cli.results import result_lines
from vagus.events import ToolResult


def lines(text, *changes):
    result = ToolResult("1", "t", False, [{"type": "text", "text": text}], changes=list(changes))
    return [line.text for line in result_lines(result)]


def change(name, *diff):
    return {"path": f"/p/{name}", "action": "replace", "diff": ["--- a", "+++ a", *diff]}


def test_a_long_result_keeps_both_ends():
    text = "\n".join(map(str, range(100)))
    assert lines(text) == ["0", "1", "2", "… 94 more lines", "97", "98", "99"]


def test_an_edit_is_a_diff_and_many_edits_are_a_list():
    assert lines("Ok.", change("a", "-x", "+y")) == ["Ok.", "/p/a (+1 -1)", "-x", "+y"]
    assert lines("Ok.", change("a", *["+y"] * 100))[-2:] == ["+y", "… 61 more lines"]
    many = lines("Ok.", *(change(n, *["+y"] * 9) for n in range(12)))
    assert many[-2:] == ["/p/9 (+9 -0)", "… 2 more files"]
