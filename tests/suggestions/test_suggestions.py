"""Each saving, against a sum worked out here. Opus 5.6 reads at $0.20 and writes at $5, or $8 for an hour."""

import gzip
import json

import pytest

from support import FIXTURES
from tokwatch.core.archive.archive import Archive
from tokwatch.core.archive.group_reader import GroupReader
from tokwatch.core.archive.selection import Selection
from tokwatch.core.costs.prices import Prices
from tokwatch.core.report.profile import advice_for, profile_of_many
from tokwatch.core.settings import Thresholds
from tokwatch.core.sources.claude.fixes import ClaudeFixes
from tokwatch.core.sources.codex.fixes import CodexFixes
from tokwatch.core.sources.opencode.fixes import OpenCodeFixes
from tokwatch.core.words import DAY, HOUR, MINUTE
from tokwatch.tui.text.kit.blocks import as_lines
from tokwatch.tui.text.kit.spans import line_width, plain
from tokwatch.tui.text.reports.suggestions import suggestion_blocks


def suggested(world, selection=None):
    selection = selection or Selection()
    world.settle()
    archive = Archive(world.sources(), None, None, world.now)
    profile = profile_of_many(archive, selection, Prices())
    return {each.kind: each for each in advice_for(archive, selection, Prices(), profile, Thresholds()).suggestions}


def pasted(suggestion):
    return suggestion.fix.to_paste


def pause(world, writer, length):
    world.now += length
    writer.lose_cache()
    world.work(writer, growth=0)


def test_an_ordinary_session_gets_no_suggestion(world):
    controller = world.session(live=False)
    controller.lifetime = "5m"
    world.work(controller, 20)
    assert suggested(world) == {}


@pytest.mark.parametrize("setting", ["promptCacheTtl", "subagentPromptCacheTtl"])
def test_a_longer_cache_saves_only_the_pauses_that_it_outlasts(world, setting):
    writer = world.session(live=False, context=50_000 if setting == "promptCacheTtl" else 1000)
    if setting != "promptCacheTtl":
        writer = writer.spawn("Wait", context=50_000)
    writer.lifetime = "5m"
    world.work(writer, growth=0)
    for length in (10 * MINUTE,) * 6 + (2 * HOUR,):
        pause(world, writer, length)
    (suggestion,) = suggested(world).values()
    assert suggestion.cost == pytest.approx(50_000 * (6 * (5 - 0.2) - 2 * (8 - 5)) / 1e6)
    assert "6 pauses" in suggestion.message
    assert pasted(suggestion) == f'"{setting}": "1h"'


def test_a_shorter_cache_pays_for_what_it_would_rebuild_and_is_not_offered_once_chosen(world):
    for index in range(5):
        controller = world.session(live=False, context=50_000)
        controller.lifetime = "1h"
        world.work(controller, growth=0)
        world.now += 10 * MINUTE if index == 0 else MINUTE
        world.work(controller, growth=0)
    suggestion = suggested(world)["cache-lifetime"]
    assert suggestion.cost == pytest.approx(50_000 * (5 * (8 - 5) - (5 - 0.2)) / 1e6)
    assert pasted(suggestion) == '"promptCacheTtl": "5m"'
    controller = world.session(live=False)
    controller.lifetime = "5m"
    world.work(controller)
    assert suggested(world) == {}


def test_a_shorter_cache_is_not_offered_where_sessions_start_from_what_others_cached(world):
    for _ in range(40):
        world.now += 20 * MINUTE
        controller = world.session(live=False, context=10_000)
        controller.cached = 30_000
        world.work(controller, 2, growth=0)
    assert suggested(world) == {}


def test_compacting_pays_for_its_summary_and_replaces_restarting(world):
    controller = world.session(live=False, context=20_000)
    controller.lifetime = "5m"
    world.work(controller, growth=480_000)
    world.work(controller, 100, growth=0)
    assert not suggested(world)  # the present client would have compacted it unasked
    (world.claude_dir / "settings.json").write_text('{"autoCompactWindow": 1000000}')
    found = suggested(world)
    assert list(found) == ["compaction-window"]
    spared, afresh, summarising = 100 * 450_000, 50_000 * (5 + 10 * 0.2), 467_000 * 0.2 + 8_000 * 20
    assert found["compaction-window"].cost == pytest.approx((spared * 0.2 - afresh - summarising) / 1e6)
    assert pasted(found["compaction-window"]) == '"autoCompactWindow": 500000'


@pytest.mark.parametrize(("kind", "line"), [("builder", "maxTurns: 50"), ("general-purpose", "fits in 50 turns")])
def test_a_turn_cap_hands_the_work_to_a_fresh_agent(world, kind, line):
    agent = world.session(live=False).spawn("Build", kind=kind, context=20_000)
    world.work(agent, growth=230_000)
    world.work(agent, 99, growth=0)
    suggestion = suggested(world)["turn-cap"]
    assert (suggestion.subject, suggestion.tokens) == (kind, 50 * 200_000 - 11 * 50_000)
    assert line in pasted(suggestion)


def test_a_search_agent_is_repriced(world):
    agent = world.session(live=False).spawn("Find", kind="Explore", context=80_000)
    world.work(agent, 10, growth=0, output=0)
    assert suggested(world)["search-model"].cost == pytest.approx(80_000 * (5 - 0.125 + 9 * (0.2 - 0.01)) / 1e6)


def test_rebuilds_are_named_by_their_cause(world):
    controller = world.session(live=False, context=80_000)
    controller.lifetime = "5m"
    world.work(controller, growth=0)
    controller.model = "claude-opus-5-5"
    pause(world, controller, MINUTE)
    suggestion = suggested(world)["rebuilds"]
    assert (suggestion.subject, suggestion.cost) == ("model changed", pytest.approx(80_000 * (5 - 0.2) / 1e6))


@pytest.mark.parametrize("command", [["report"], ["report", "--json"], ["profile", "--since", "1y", "--markdown"]])
def test_an_anonymous_suggestion_hides_its_subject_and_no_other_word(world, cli, command):
    agent = world.session(live=False).spawn("Build", kind="fresh", context=20_000)
    world.work(agent, growth=230_000)
    world.work(agent, 99, growth=0)
    text = " ".join(cli(*command, "--anonymous").split())
    assert "1 type-1 agent ran past 50 turns, up to 100. Replayed with a fresh agent" in text


def test_odd_names_are_quoted():
    name = 'a"b\\ $(c)'
    assert json.loads(ClaudeFixes("/claude").switch_off("agent type", [name]).to_paste) == f"Agent({name})"


def test_the_text_fits_40_columns(world):
    agent = world.session(live=False).spawn("Find", kind="Explore", context=80_000)
    world.work(agent, 10, growth=0, output=0)
    lines, _ = as_lines(suggestion_blocks([suggested(world)["search-model"]]), 40)
    assert max(map(line_width, lines)) <= 40
    assert list(map(plain, lines[1:3])) == ["1. Run Explore on a cheaper model", "   Would have saved ≈$0.53"]


def test_the_culprits_of_a_real_run_lead_and_agree_with_a_count(world):
    content = gzip.decompress((FIXTURES / "culprits.jsonl.gz").read_bytes())
    path = world.claude_dir / "projects" / "-home-dev-shop-api" / "b520b19f-36e6-4280-b9b0-db0836c7b34b.jsonl"
    path.parent.mkdir(parents=True)
    path.write_bytes(content)
    found = suggested(world)
    assert [(kind, each.subject) for kind, each in found.items()] == [
        ("unused-server", "stock"),
        ("instructions", "/home/dev/shop-api/CLAUDE.md"),
    ]
    # Ten turns. The mock charged a token for four bytes of the first. One read of 20,000 is no habit.
    turns, enough = 10, 2_000
    rules = len("# Rules\n" + "".join(f"- Rule {i}: keep prices in whole cents.\n" for i in range(900))) / 4
    assert found["instructions"].tokens == pytest.approx((rules - enough) * turns, rel=0.01)
    # With the suggested line in its settings, the same client sent 61,879 bytes of tools in place of 94,509.
    assert found["unused-server"].tokens == pytest.approx((94_509 - 61_879) / 4 * turns, rel=0.15)
    assert pasted(found["unused-server"]) == '"mcp__stock"'
    assert found["unused-server"].fix.instruction.startswith('Add this entry to the list "permissions" → "deny" in')


def test_only_what_is_unused_and_can_be_removed_is_named(world):
    skills = "\n".join(f"- {name}: {'x' * 8000}" for name in ("idle", "used", "plugin:idle"))
    agents = [f"- {name}: {'x' * 8000}" for name in ("Plan", "checker")]
    controller = world.session(live=False)
    controller.record("attachment", attachment={"type": "skill_listing", "content": skills})
    controller.record("attachment", attachment={"type": "agent_listing_delta", "addedLines": agents})
    world.skill(controller, "used")
    world.work(controller, 19, growth=0, output=0)
    found = suggested(world)
    assert pasted(found["unused-skill"]) == '"idle": "user-invocable-only"'
    assert found["unused-skill"].tokens == pytest.approx(20 * 2_000, rel=0.01)
    assert found["unused-agent"].subject == "checker"


def with_a_server(world, folder):
    controller = world.session(folder, live=False)
    tools = [{"name": "mcp__my_docs__find", "schema": "x" * 40_000}]
    controller.record("attachment", attachment={"type": "prompt_snapshot", "tools": tools})
    world.work(controller, 20, growth=0)
    return controller


@pytest.mark.parametrize(
    "use, days_ago, is_named",
    [("tool", 20, False), ("resource", 20, False), ("prompt", 20, False), ("tool", 40, True), ("none", 20, True)],
)
def test_a_server_that_another_project_has_used_lately_is_not_called_unused(world, use, days_ago, is_named):
    other = with_a_server(world, "/work/other")
    if use == "tool":
        other.result(other.call("mcp__my_docs__find"), 10)
    elif use == "resource":
        other.result(other.call("ReadMcpResourceTool", {"server": "my docs", "uri": "a"}), 10)
    elif use == "prompt":
        other.command("mcp__my_docs__brief")
    other.call()
    world.now += days_ago * DAY
    with_a_server(world, "/work/shop")
    assert ("unused-server" in suggested(world, Selection(project="shop"))) == is_named


@pytest.mark.parametrize("is_quick", [True, False])
def test_one_session_calls_a_server_unused_only_after_a_search_of_the_others(world, cli, monkeypatch, is_quick):
    session = with_a_server(world, "/work/shop")
    world.now += HOUR
    later = with_a_server(world, "/work/other")
    world.settle()
    if not is_quick:
        monkeypatch.setattr("tokwatch.core.archive.archive._BYTES_READ_QUICKLY", 0)
    read, real_read = set(), GroupReader.read
    monkeypatch.setattr(
        GroupReader, "read", lambda *args: read.update(each.name for each in args[2]) or real_read(*args)
    )
    text = " ".join(cli("profile", session.session).split())
    assert ("Switch off the MCP server" in text) == is_quick
    assert ("`tokwatch profile --since 4w` names any" in text) != is_quick
    assert read == ({session.session, later.session} if is_quick else {session.session})


@pytest.mark.parametrize("tool, field", [("Read", "file_path"), ("Grep", "pattern"), ("WebFetch", "url")])
def test_many_small_results_do_not_hide_the_large_ones(world, tool, field):
    controller = world.session(live=False)
    for size in [24_000] * 3 + [100] * 20:
        world.now += MINUTE
        controller.result(controller.call(tool, {field: "big"}, output=0), size)
    controller.call()
    suggestion = suggested(world)["large-result"]
    assert "about 24k tokens at a time, 3 times" in suggestion.message
    assert suggestion.tokens == (23 + 22 + 21) * 22_000


@pytest.mark.parametrize("sizes, turns_carried", [([20_000, *[3_000] * 30], 31), ([*[3_000] * 30, 20_000, 0], 2)])
def test_a_large_result_saves_only_on_the_turns_that_carried_it(world, sizes, turns_carried):
    controller = world.session(live=False)
    for size in sizes:
        world.now += MINUTE
        controller.result(controller.call("Read", {"file_path": "big"}, output=0), size)
    controller.call()
    world.settle()
    profile = profile_of_many(Archive(world.sources(), None, None, world.now), Selection(), Prices())
    assert profile.large_results["Read", "big"].spare_tokens == turns_carried * 18_000


def test_a_huge_result_is_named_beside_a_smaller_one_and_from_before_the_period(world):
    controller = world.session(live=False)
    for size in (15_000, 4_500):
        controller.result(controller.call("Read", {"file_path": "big"}, output=0), size)
    controller.call(output=0)
    world.now += DAY
    world.work(controller, 30, growth=0, output=0)
    assert suggested(world, Selection(since=world.now - HOUR))["large-result"].tokens == 30 * (13_000 + 2_500)


def test_a_command_whose_large_results_recur(world):
    controller = world.session(live=False)
    for _ in range(5):
        world.now += MINUTE
        controller.result(controller.call("Bash", {"command": "echo `make @all`"}, output=0), 6_000)
    controller.call()
    suggestion = suggested(world)["large-result"]
    assert suggestion.tokens == (5 + 4 + 3 + 2 + 1) * (6_000 - 2_000)
    assert "`` echo `make @all` ``" in pasted(suggestion)


@pytest.mark.parametrize(
    "project, worktree, file",
    [("/work/shop", "/.claude/worktrees/a", "/logs/big.log"), (r"C:\shop", r"\.claude\worktrees\a", r"\big.log")],
)
def test_a_file_is_one_file_in_every_worktree_and_its_fix_names_the_project(world, project, worktree, file):
    controller = world.session(project, live=False)
    for number in range(5):
        world.now += MINUTE
        controller.result(controller.call("Read", {"file_path": f"{project}{worktree}{number}{file}"}, output=0), 6_000)
    controller.call()
    suggestion = suggested(world)["large-result"]
    assert suggestion.subject == project + file
    assert "that shop already has" in suggestion.fix.instruction
    assert pasted(suggestion).startswith(f"Search `{file[1:]}` first")


def test_a_client_is_offered_only_its_own_settings():
    codex, opencode = CodexFixes("/codex"), OpenCodeFixes("/opencode")
    assert codex.cache_lifetime(HOUR, False) is opencode.cache_lifetime(HOUR, False) is opencode.compact_at(1) is None
    assert str(codex.compact_at(167_000)).endswith("\nmodel_auto_compact_token_limit = 167000")
    assert str(opencode.turn_cap("general", 50)).endswith('and keep the others:\n"steps": 50')


@pytest.mark.parametrize(
    "fixes, files, named",
    [
        (ClaudeFixes, ["AGENTS.md"], "AGENTS.md"),
        (ClaudeFixes, ["AGENTS.md", "CLAUDE.md"], "CLAUDE.md"),
        (ClaudeFixes, [".claude/CLAUDE.md"], ".claude/CLAUDE.md"),
        (OpenCodeFixes, ["CLAUDE.md"], "CLAUDE.md"),
        (OpenCodeFixes, ["AGENTS.md", "CLAUDE.md"], "AGENTS.md"),
        (CodexFixes, ["AGENTS.md", "AGENTS.override.md"], "AGENTS.override.md"),
    ],
)
def test_an_instruction_goes_into_the_file_that_the_client_loads(tmp_path, fixes, files, named):
    project = tmp_path / "shop"
    for name in [*files, ".git/HEAD"]:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).touch()
    assert fixes("/home", [str(project)]).add_instruction("Be brief.") == (
        f"Add to the project's {named}:",
        "Be brief.",
    )
    elsewhere = fixes("/home", [str(project), str(tmp_path / "gone")]).add_instruction("Be brief.")
    assert "the instructions file that the project already has" in elsewhere.instruction


def test_a_setting_is_set_or_replaced_in_the_folder_in_use_which_anonymous_hides(world, cli):
    controller = world.session(live=False, context=20_000)
    world.work(controller, growth=480_000)
    world.work(controller, 100, growth=0)
    (world.claude_dir / "settings.json").write_text('{"autoCompactWindow": 1000000}')
    where = suggested(world)["compaction-window"].fix.instruction
    assert where.startswith("Set or replace this key in")
    assert world.claude_dir.name in where
    (shared,) = [
        each for each in json.loads(cli("report", "--json", "--anonymous"))["suggestions"] if "auto" in each["fix"]
    ]
    assert shared["fix"] == 'Run without --anonymous to see where this goes:\n"autoCompactWindow": 500000'
    assert CodexFixes("/codex").compact_at(1).instruction.startswith("Set or replace this key at the top of")


def read_large_results(world, controller, tool, arguments):
    for _ in range(5):
        world.now += MINUTE
        controller.result(controller.call(tool, arguments, output=0), 6_000)
    controller.call()


def test_a_command_too_long_to_paste_is_not_suggested(world):
    read_large_results(world, world.session(live=False), "Bash", {"command": "make " + "target " * 20})
    assert "large-result" not in suggested(world)


def test_among_several_sessions_a_suggestion_needs_two(world):
    def costly_session():
        controller = world.session(live=False)
        read_large_results(world, controller, "Read", {"file_path": "big"})
        world.work(controller.spawn("Find", kind="Explore", context=80_000), 10, growth=0, output=0)

    world.work(world.session(live=False))
    costly_session()
    assert suggested(world) == {}
    costly_session()
    assert {"large-result", "search-model"} <= suggested(world).keys()


@pytest.mark.parametrize(("kind", "name"), [("skill", "plugin:review"), ("agent type", "Explore")])
def test_what_the_settings_cannot_switch_off_has_no_fix(kind, name):
    assert ClaudeFixes("/claude").switch_off(kind, [name]) is None
    assert "mine" in ClaudeFixes("/claude").switch_off(kind, ["mine"]).to_paste
