import asyncio
import json
from contextlib import aclosing

import pyjson5
from hypothesis import given, settings
from hypothesis import strategies as st

from vagus.config.editing import remove_value, set_value
from vagus.config.saving import save_text
from vagus.config.watching import watch_files

TEXT = """\
// Mine
{
\t"servers": {
\t\t"a": {"url": "http://h"} // first
\t\t/* more to come */
\t}
}
"""


def test_adding_keeps_comments_indentation_and_line_endings():
    added = '// first\n\t\t/* more to come */\n\t\t"b": {\n\t\t\t"command": "中"\n\t\t}'
    expected = TEXT.replace(" // first\n\t\t/* more to come */", f", {added}")
    for newline in ("\n", "\r\n"):
        text = TEXT.replace("\n", newline)
        edited = set_value(text, ("servers", "b"), {"command": "中"})
        assert edited == expected.replace("\n", newline)
        assert remove_value(edited, ("servers", "b")) == text


def test_a_file_of_comments_gets_its_first_key():
    assert set_value("// Mine", ("a", "b"), 1) == '// Mine\n{\n  "a": {\n    "b": 1\n  }\n}\n'


KEYS = st.text('ab"/*{,中', min_size=1, max_size=2)
OBJECTS = st.dictionaries(KEYS, st.integers() | KEYS | st.lists(KEYS, max_size=2), max_size=3)
GAPS = st.sampled_from(["", " ", "\n", "\r\n", " // note, }\n", '/* note " */'])


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(OBJECTS, KEYS, OBJECTS, st.data())
def test_an_edit_changes_one_key_and_loses_no_comment(members, key, value, data):
    def gap():
        return data.draw(GAPS)

    lines = (f"{gap()}{json.dumps(k)}:{json.dumps(v)}{gap()}" for k, v in members.items())
    trailing = data.draw(st.sampled_from(["", ","])) if members else ""
    text = f'{gap()}{{"s":{{{",".join(lines)}{trailing}{gap()}}}{gap()}}}{gap()}'
    added, removed = set_value(text, ("s", key), value), remove_value(text, ("s", key))
    assert pyjson5.decode(added) == {"s": members | {key: value}}
    assert pyjson5.decode(removed) == {"s": {k: v for k, v in members.items() if k != key}}
    assert text.count("note") == added.count("note") == removed.count("note")
    if "note" not in text and not trailing:
        assert json.loads(added) and json.loads(removed)


def test_saving_keeps_a_link_and_a_mode_and_makes_a_new_file_private(tmp_path):
    real, link = tmp_path / "real.json", tmp_path / "link.json"
    save_text(real, "1")
    assert real.stat().st_mode & 0o777 == 0o600
    real.chmod(0o664)
    link.symlink_to(real)
    save_text(link, "2")
    assert link.is_symlink() and real.read_text() == "2"
    assert real.stat().st_mode & 0o777 == 0o664


async def test_a_file_that_appears_or_goes_is_noticed(tmp_path):
    path = tmp_path / "later" / "vagus.json"
    async with aclosing(watch_files([path])) as edits:
        asyncio.get_running_loop().call_soon(save_text, path, "{}")
        await anext(edits)
        assert path.exists()
        asyncio.get_running_loop().call_soon(path.unlink)
        await anext(edits)
        assert not path.exists()
