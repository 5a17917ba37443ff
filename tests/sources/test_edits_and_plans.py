"""Patches, plans and to-do lists, as the real Codex and OpenCode log them. `git status` gave the edited files."""

import json

import pytest

from support import folder_of_the_client, recording
from tokwatch.core.model import events
from tokwatch.core.model.streams import Locator
from tokwatch.core.sources.actions import ToolKinds, other_action, patch_actions
from tokwatch.core.sources.commands import only_searches
from tokwatch.core.sources.known import Home, Sources

SCRIPTS = ["codex-patch-plan", "codex-patch-plan@0.145.0"]
OPENCODE = ["opencode-patch-to-dos@1.19.5", "opencode-patch-to-dos@2.2.5"]
EDITED = {"cart.py", "tax.py", "checkout.py"}


def listed_under(heading, note):
    section = next((part for part in note.split("\n\n") if part.startswith(heading)), "")
    return {line.removeprefix("- ") for line in section.splitlines()[1:]}


def hand_over(case, world, cli):
    [session] = recording(case, world.claude_dir)["sessions"]
    return cli("handover", session)


def source_and_events(case, world):
    recording(case, world.claude_dir)
    source = Sources([Home(case.partition("-")[0], str(folder_of_the_client(case, world.claude_dir)[1]))]).first
    [stream] = source.all_streams()
    return source, stream, source.read(stream, b"", "all").events


@pytest.mark.parametrize(
    ("case", "edited"),
    [
        *((case, EDITED | {"NOTES.md", "refund.py"}) for case in SCRIPTS),
        ("codex-patch-plan-direct", EDITED | {"refund.py"}),
        *((case, EDITED) for case in OPENCODE),
    ],
)
def test_the_edited_files_are_those_that_changed(case, edited, world, cli):
    assert listed_under("Files edited", hand_over(case, world, cli)) == edited


@pytest.mark.parametrize("case", OPENCODE)
def test_a_file_is_one_whether_its_path_is_relative_or_absolute(case, world, cli):
    assert listed_under("Other files that it read", hand_over(case, world, cli)) == {"README.md"}


@pytest.mark.parametrize("case", [*SCRIPTS, "codex-patch-plan-direct", OPENCODE[0]])
def test_a_rejected_plan_leaves_the_one_before(case, world, cli):
    assert listed_under("Open to-dos", hand_over(case, world, cli)) == {"Write the docs (in progress)"}


@pytest.mark.parametrize("case", SCRIPTS)
def test_a_command_fails_only_by_its_own_result(case, world):
    _, _, found = source_and_events(case, world)
    outcomes = {event.id: event.outcome for event in found if isinstance(event, events.ToolEnded)}
    ran = [event for event in found if isinstance(event, events.ToolStarted) and event.kind == "shell"]
    assert {command.target: outcomes[command.id] for command in ran} == {
        'python3 -c "import orders"': "failed",
        "ls": "ok",  # a patch failed after it
        "pytest": "refused",  # a patch failed before it
        "grep -r discount cart.py": "ok",  # it found nothing
    }


@pytest.mark.parametrize("case", OPENCODE)
def test_each_file_of_a_patch_leads_to_the_patch(case, world):
    source, stream, found = source_and_events(case, world)
    edits = [event for event in found if isinstance(event, events.ToolStarted) and event.kind == "edit"]
    for edit in edits[:2]:
        assert "Add File: tax.py" in json.loads(source.text(Locator(stream, edit.at, edit.id)))["patchText"]


def test_a_patch_from_windows_names_its_files_in_that_systems_way():
    patch = "*** Update File: src/a.py\r\n*** Move to: ./b.py\r\n@@\r\n*** Delete File: D:\\c.py\r\n"
    assert [edit.target for edit in patch_actions("patch", patch, "C:\\shop")] == ["C:\\shop\\b.py", "D:\\c.py"]


@pytest.mark.parametrize(
    ("command", "expected"),
    [("rg 'a;b' src", True), ("grep a x; diff x y", True), ("grep a x && make", False), ("make", False)],
)
def test_only_a_search_may_exit_with_1_and_not_have_failed(command, expected):
    assert only_searches(command) == expected


@pytest.mark.parametrize(
    ("name", "kind", "may_write"),
    [
        ("mcp__github__create_issue", "other", True),
        ("postgres_execute_sql", "other", True),
        ("mcp__editor__get_selection", "other", False),
        ("mcp__browser__wait_for", "poll", False),
        ("todowrite", "to-do", False),
    ],
)
def test_a_foreign_tool_is_judged_by_its_own_name_and_not_its_servers(name, kind, may_write):
    action = other_action(name, ToolKinds({"to-do": "todowrite"}).of(name), "", b"{}")
    assert (action.kind, action.may_write) == (kind, may_write)
