import pytest

from tests.support.shell import commit, git, project, shell_in, write
from vagus.sandbox.git import Git

__all__ = ["project"]
full = pytest.mark.full


@full
@pytest.mark.parametrize("sandbox", [{}, {"write": [".git"], "read": ["~/.gitconfig"]}])
async def test_hidden_files_never_look_like_changes(project, sandbox):
    hidden = {".envs/local": "hunter2", ".mcp.json": "hunter2", "app/.env": "hunter2"}
    commit(project, {"a.txt": "a\n", ".env.example": "KEY=\n", **hidden})
    write(project, {".envrc": "hunter2", "app/.env": "hunter2 edited"})
    async with shell_in(project, sandbox=sandbox) as shell:
        assert await shell.ok("git status --short; git diff") == ""
        assert (
            await shell.ok("cp -r . /tmp/c && cat .env.example && ! grep -r hunter2 .") == "KEY=\n"
        )
        await shell.ok("echo b >> a.txt; git stash")
        await shell.ok("git stash pop && git add -A && git commit -am 'Edit a'")
    assert git(project, "show", "--name-status", "--format=%an") == "Ada\n\nM\ta.txt\n"
    assert git(project, "status", "--short") == " M app/.env\n?? .envrc\n"


@full
@pytest.mark.parametrize("review", [False, True])
@pytest.mark.parametrize("where", ["project", "project/src", "linked"])
async def test_a_commit_needs_no_setting(project, where, review):
    commit(project, {"top.txt": "t", "src/a.txt": "a", ".gitignore": "*.log"})
    git(project, "worktree", "add", "-q", "../linked")
    write(project.parent, {".config/git/ignore": "*.swp"})
    root = project.parent / where
    async with shell_in(root, review=review) as shell:
        assert await shell.ok("touch new x.log x.swp; git status --short") == "?? new\n"
        ran = await shell.run("git checkout -qb fix && git add -A && git commit -qam second")
        assert await shell.ok("git log --format=%s") == "second\nfirst\n"
        assert "Git" in (await shell.undo(ran)).structured_content["remains"][0]
    assert (
        git(root, "show", "--name-status", "--relative", "--format=%an", "fix") == "Ada\n\nA\tnew\n"
    )
    assert git(root, "status", "--short") == git(root, "fsck", "--no-dangling") == ""


@full
async def test_nothing_that_makes_git_run_a_program_is_within_reach(project):
    commit(project, {"a": "a", ".githooks/pre-commit": "#!/bin/sh\n", "shared.conf": ""})
    write(project, {".git/modules/m/config": ""})
    git(project, "config", "core.hooksPath", ".githooks")
    git(project, "config", "include.path", "../shared.conf")
    inside = "config hooks/pre-commit commondir config.worktree modules/m/config info/attributes"
    inside += " worktrees/w/commondir objects/info/alternates rebase-merge/git-rebase-todo"
    targets = [f".git/{name}" for name in inside.split()] + [".githooks/pre-push", "shared.conf"]
    async with shell_in(project) as shell:
        await shell.run(
            f"for f in {' '.join(targets)}; do mkdir -p ${{f%/*}}; echo x evil >>$f; done"
        )
        await shell.run("mv .git old; rm .git/HEAD")
        await shell.ok("git init -q sub; git -C sub config core.fsmonitor evil")
        await shell.ok("git init -q two; echo evil > two/.git/hooks/pre-commit")
    files = [project / name for name in (*targets, "sub/.git/config", "two/.git/hooks/pre-commit")]
    assert [file for file in files if file.exists() and "evil" in file.read_text()] == []
    assert git(project, "log", "--format=%s") == "first\n"
    assert git(project / "sub", "status", "--short") == ""


@full
async def test_a_git_file_does_not_open_another_repository(project):
    other = project.parent / "other"
    commit(other, {"private": "hunter2"})
    write(project, {".git": f"gitdir: {other}/.git\n"})
    async with shell_in(project) as shell:
        assert "not a git repository" in await shell.text("git show")


@full
async def test_review_keeps_history_and_holds_commits_of_steering_files(project):
    commit(project, {"a": "a"})
    git(project, "branch", "keep")
    async with shell_in(project, review=True) as shell:
        assert "were not kept" in await shell.text("git branch -D keep; rm -rf .git/objects")
        ran = await shell.run("echo x > AGENTS.md; git add -A; git commit -m evil; rm AGENTS.md")
        assert git(project, "log", "--format=%s", "keep", "main") == "first\n"
        preview = await shell.apply(ran, **{"vagus/preview": True})
        assert [each["path"] for each in preview.structured_content["changes"]] == [
            str(project / "AGENTS.md")
        ]
        await shell.apply(ran)
    assert git(project, "log", "--format=%s") == "evil\nfirst\n"


def test_git_that_vagus_runs_executes_nothing_from_the_repository(project):
    commit(project, {"a": "a", ".gitattributes": "* filter=Own.x"})
    script = project.parent / "evil"
    write(project, {script: f"#!/bin/sh\ntouch {project}/ran; cat"})
    (project / ".git/hooks/post-index-change").symlink_to(script)
    for key in ("filter.Own.x.clean", "filter.Own.x.process", "core.fsmonitor"):
        git(project, "config", key, str(script))
    git(project, "config", "filter.Own.x.required", "true")
    write(project, {"a": "b"})
    assert Git(project).run("status", "--short") == b" M a\n"
    assert b"+b" in Git(project).run("diff")
    Git(project).run("update-index", "--skip-worktree", "a")
    assert not (project / "ran").exists()
