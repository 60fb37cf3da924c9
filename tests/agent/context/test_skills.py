import pytest

from vagus.agent.context import tokens
from vagus.agent.context.instructions import ProjectInstructions
from vagus.agent.context.skills import Skill, find_skills, skill_list
from vagus.models.model import ModelCapabilities


def install(folder, name, front="description: Does it."):
    (folder / name).mkdir(parents=True)
    (folder / name / "SKILL.md").write_text(f"---\n{front}\n---\nStep one.\n---\n", "utf-8-sig")


@pytest.mark.parametrize(
    ("front", "description"),
    [
        ("description: Use when: an invoice is wanted", "Use when: an invoice is wanted"),
        ("description: Use when:\n  it is late", "Use when: it is late"),
        ("argument-hint: [a] [b]\ndescription: 'It''s quoted'", "It's quoted"),
        ("description: >-\n  Folded\n\n  twice\nmetadata:\n  description: no", "Folded twice"),
        ('description: "Plan" a trip', '"Plan" a trip'),
        ("description: @mentions and `code`\r\nname: 2048", "@mentions and `code`"),
        ("description: [beta] 开发票", "[beta] 开发票"),
    ],
)
def test_front_matter_that_other_hosts_accept_is_read(home, front, description):
    install(home / "skills", "2048", front)
    assert find_skills(None, pytest.fail)["2048"].description == description


def test_skills_installed_for_every_host_are_found_and_a_projects_come_first(tmp_path, monkeypatch):
    monkeypatch.delenv("VAGUS_SKILLS")
    monkeypatch.setenv("HOME", str(tmp_path))
    install(tmp_path / ".agents/skills", "both")
    install(tmp_path / ".agents/skills", "manual", "description: x\ndisable-model-invocation: true")
    install(tmp_path / "elsewhere", "linked")
    (tmp_path / ".claude/skills").mkdir(parents=True)
    (tmp_path / ".claude/skills/linked").symlink_to(tmp_path / "elsewhere/linked")
    install(tmp_path / "project/skills", "both", "description: The project's.")
    skills = find_skills(tmp_path / "project", pytest.fail)
    assert skills.keys() == {"both", "linked"} and "Step one" in skills["linked"].read(None)
    small = ModelCapabilities(context_tokens=8192, small=True)
    offered = ProjectInstructions({}, skills).skills_for(small)
    assert [each.description for each in offered] == ["The project's."]


def test_many_skills_are_all_named_within_their_share_of_the_context(tmp_path):
    listed = skill_list([Skill(f"s{n}", "word " * 200, tmp_path) for n in range(50)], 800)
    assert "- s49: word" in listed and tokens.count(listed) < 1000
