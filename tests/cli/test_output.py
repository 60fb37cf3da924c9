import json
import unicodedata

from hypothesis import given, settings
from hypothesis import strategies as st

from vagus.cli.output import display_width, escape_controls, print_json, truncate

seeded = settings(derandomize=True, max_examples=200, database=None, deadline=None)


@seeded
@given(st.text())
def test_escaped_text_has_no_control_but_tab_and_newline(text):
    assert {each for each in escape_controls(text) if unicodedata.category(each) == "Cc"} <= {
        "\t",
        "\n",
    }


@seeded
@given(st.text("a中 ", max_size=40), st.integers(1, 30))
def test_a_truncated_line_fits(line, columns):
    assert display_width(truncate(line, columns)) <= columns
    assert truncate(line, columns) == line or display_width(line) > columns


def test_json_keeps_its_value_on_one_escaped_line(capsys):
    value = {"text": "中文\x1b\x9b\u2028\u202e\U000e0041"}
    print_json(value)
    [line] = capsys.readouterr().out.splitlines()
    assert json.loads(line) == value
    assert line.replace("中文", "").isascii()
