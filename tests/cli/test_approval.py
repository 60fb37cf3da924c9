from vagus.cli import approval
from vagus.events import ApprovalRequired


async def test_a_whole_diff_stands_for_all_the_edits_of_a_call(monkeypatch, capsys):
    async def no_reply(_):
        return None

    monkeypatch.setattr(approval, "ask", no_reply)
    more = [{"old_text": "b", "new_text": "B"}]
    arguments = {"path": "a.txt", "old_text": "a", "new_text": "A", "more_edits": more}
    diff = ["--- a.txt", "+++ a.txt", "@@ -1,2 +1,2 @@", "-a", "-b", "+A", "+B"]
    changes = [{"path": "a.txt", "action": "edit", "diff": diff}]
    await approval.ask_approval(ApprovalRequired("1", "edit_file", arguments, "", changes=changes))
    shown = capsys.readouterr().err
    assert "+B" in shown and "old_text" not in shown
