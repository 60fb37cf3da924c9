import pytest

from vagus.windows import find_on_path, line_for_cmd

SUFFIXES = [".EXE", ".CMD"]


def test_a_program_is_found_by_its_suffix_and_never_in_the_current_folder(tmp_path, monkeypatch):
    here, tools = tmp_path / "here", tmp_path / "tools"
    for file in (here / "npx.exe", tools / "npx", tools / "npx.cmd"):
        file.parent.mkdir(exist_ok=True)
        file.touch()
    monkeypatch.chdir(here)

    assert find_on_path("npx", ["", ".", f'"{tools}"'], SUFFIXES) == str(tools / "npx.cmd")
    assert find_on_path("npx.cmd", [str(tools)], SUFFIXES) == str(tools / "npx.cmd")
    assert find_on_path("npx", ["", "."], SUFFIXES) is None


@pytest.mark.parametrize(
    ("argv", "line"),
    [
        ([r"C:\a b\x.CMD", "-y", "@scope/name"], r'"C:\a b\x.CMD" -y @scope/name'),
        (["x.bat", "a&b", "", "k=v"], 'x.bat "a&b" "" "k=v"'),
        (["x.bat", 'say "a" & b'], 'x.bat "say ""a"" & b"'),
        (["x.bat", "C:\\my dir\\"], 'x.bat "C:\\my dir\\\\"'),
        (["x.bat", "%PATH%"], 'x.bat "%VAGUS_PERCENT%PATH%VAGUS_PERCENT%"'),
        ([r"C:\Windows\System32\cmd.exe", "/C", 'type "a b"'], 'type "a b"'),
        (["python.exe", "a&b"], None),
    ],
)
def test_the_line_that_cmd_is_given(argv, line):
    assert line_for_cmd(argv) == line


def test_a_line_break_is_refused_since_cmd_would_drop_the_rest():
    with pytest.raises(ValueError, match="only one line"):
        line_for_cmd(["x.cmd", "a\nb"])
