"""Codex's rollouts: their traps, their tools, their limits, and who is writing them."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from support import START, counts, recording, settled
from support.codex import Thread, uuid7
from tokwatch.core.detail.feed import FeedReader
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target
from tokwatch.core.live.monitor import Monitor
from tokwatch.core.model import events
from tokwatch.core.model.streams import Locator
from tokwatch.core.settings import Settings
from tokwatch.core.sources.codex import liveness
from tokwatch.core.sources.known import Home, Sources
from tokwatch.core.store.store import Store
from tokwatch.core.words import HOUR, MINUTE, SECOND

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists its locks")
pytestmark = pytest.mark.usefixtures("world_clock")


@pytest.fixture
def home(scratch_home):
    return scratch_home / ".codex"


@pytest.fixture(autouse=True)
def processes(monkeypatch):
    """No test depends on what else runs on this machine."""
    names = []
    monkeypatch.setattr(liveness, "pids_named", lambda _: list(range(len(names))))
    return names


def sources_in(home):
    return Sources([Home("codex", str(home))])


def monitor_of(world, home, session=""):
    sources = sources_in(home)
    return Monitor(Catalog(sources), Target(session, cwd="/work/shop"), Settings(), Store(sources), lambda: world.now)


def view_after(monitor, world, wait=2 * SECOND):
    for _ in range(2):
        world.now += wait
        snapshot = settled(monitor)
    return snapshot.sessions[0]


def states(view):
    return [row.state for row in view.rows.values()]


def events_in(home, kind):
    source = sources_in(home).first
    [stream] = source.all_streams()
    return [event for event in source.read(stream, b"", True).events if isinstance(event, kind)]


def feed_in(home):
    """Each tool call's name, target and last outcome."""
    outcomes = {end.id: end.outcome for end in events_in(home, events.ToolEnded)}
    return [(start.name, start.target, outcomes.get(start.id)) for start in events_in(home, events.ToolStarted)]


def command_output(status, output=""):
    return f"Chunk ID: ab12cd\nWall time: 1.0 seconds\nProcess {status}\nOriginal token count: 9\nOutput:\n{output}"


def printed(*texts):
    return [{"text": text} for text in ("Script completed\nWall time 0.1 seconds\nOutput:\n", *texts)]


def migrate(path):
    """As `codex migrate-rollouts` does: it numbers the lines, and says that a subagent's own begin after the last."""
    lines = [json.loads(line) | {"ordinal": place} for place, line in enumerate(path.read_text("utf-8").splitlines())]
    if lines[0]["payload"].get("parent_thread_id"):
        lines[0]["payload"]["subagent_history_start_ordinal"] = len(lines)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def script_output(**ran):
    return printed(json.dumps(ran))


def window(used, minutes=300):
    return {"used_percent": used, "window_minutes": minutes, "resets_at": (START + 2 * HOUR) // SECOND}


def compress(path):
    path.with_suffix(".jsonl.zst").write_bytes(zstd.compress(path.read_bytes()))


def archive(path, home):
    (home / "archived_sessions").mkdir(exist_ok=True)
    path.rename(home / "archived_sessions" / path.name)


# Counting


@pytest.mark.parametrize("case", ["codex-resume-fork@0.145.0", "codex-resume-fork", "codex-parallel-subagents@0.145.0"])
def test_copies_do_not_count_even_without_the_originals_file(case, world, cli, home):
    truth = recording(case, world.claude_dir)
    original = next(iter(truth["sessions"]))
    next(home.rglob(f"*{original}.jsonl")).unlink()
    lost = truth["sessions"][original]["agents"][0]["totals"]
    assert counts(cli.json("report")["totals"]) == {name: truth["totals"][name] - lost[name] for name in lost}


def test_a_fork_whose_turns_have_no_dated_ids_is_told_from_its_original(world, cli):
    original = Thread(world, old=True).ask(turn="1").call(1000).call(2000).finish()
    fork = Thread(world, old=True, forked_from_id=original.id)
    for line in map(json.loads, original.path.read_text().splitlines()):
        fork.write(line["type"], **line["payload"])
    fork.total = original.total
    fork.ask(turn="2").call(4000).finish()
    assert cli.json("show", fork.id)["totals"]["input"] == 4000
    assert cli.json("report")["totals"]["input"] == 7000


def test_a_file_with_both_kinds_of_usage_lines_counts_each_call_once(world, cli):
    thread = Thread(world, old=True).ask().call(1000).call(2000).finish()
    thread.ask("Go on.").call(4000, record=True).call(8000, record=True).finish()
    assert [cli.json("show", thread.id)["totals"][name] for name in ("calls", "input")] == [4, 15000]


def test_the_count_that_a_new_fork_inherits_is_no_call(world, cli):
    fork = Thread(world, forked_from_id=uuid7(START - HOUR)).ask()
    assert cli.json("show", fork.repeat_count(9000).call(1000).id)["totals"]["input"] == 1000


@pytest.mark.parametrize("case", ["codex-parallel-subagents@0.145.0", "codex-resume-fork@0.145.0"])
@pytest.mark.parametrize("was_reported", [False, True])
def test_a_migration_changes_no_count(world, cli, home, case, was_reported):
    truth = recording(case, world.claude_dir)
    if was_reported:
        cli("report")
    for path in home.rglob("rollout-*"):
        migrate(path)
    assert counts(cli.json("report")["totals"]) == truth["totals"]


@pytest.mark.parametrize("is_migrated", [False, True])
def test_the_last_turns_that_a_subagent_inherits_are_not_its_calls(world, cli, is_migrated):
    root = Thread(world, old=True).ask().call(1000).call(2000)
    child = Thread(world, root, old=True, parent_thread_id=root.id, forked_from_id=root.id, agent_path="/root/help")
    child.call(1000).call(2000)  # the copies, with no turn's id before them
    child.ask().call(4000).finish()
    if is_migrated:
        migrate(child.path)
    assert [agent["totals"]["input"] for agent in cli.json("show", root.id)["agents"]] == [3000, 4000]


def test_the_count_that_a_rewind_repeats_is_no_call(world, cli):
    thread = Thread(world).ask().call(1000).finish().ask("Undone later.").call(2000).finish()
    thread.path = thread.path.with_stem(f"{thread.path.stem}_{uuid7(world.now)}")
    thread.write("session_meta", id=thread.id, cli_version="0.177.4", history_base={"thread_id": thread.id})
    thread.ask("Cut short.").inject("assistant", "Thinking it over")
    thread.repeat_count(1000).write("event_msg", type="turn_aborted")
    thread.ask("Again.").call(4000).finish()
    assert [cli.json("report")["totals"][name] for name in ("calls", "input")] == [3, 7000]


def test_each_call_has_the_service_tier_that_was_last_set(world, home):
    thread = Thread(world).ask().call()
    for tier in ("priority", "flex", "fast", "default", "priority", None):
        thread.write("event_msg", type="thread_settings_applied", thread_settings={"service_tier": tier})
        thread.call()
    labels = [call.label for call in events_in(home, events.Replied)]
    assert [place for place, label in enumerate(labels) if label.fast] == [1, 3, 5]
    assert [place for place, label in enumerate(labels) if label.flex] == [2]


def test_a_fork_inherits_the_service_tier_that_it_copies(world, home):
    fork = Thread(world, old=True, forked_from_id=uuid7(START - HOUR)).ask(turn=uuid7(START - HOUR)).call()
    fork.write("event_msg", type="thread_settings_applied", thread_settings={"service_tier": "priority"})
    fork.ask().call()
    assert [call.label.fast for call in events_in(home, events.Replied)] == [True]


def test_a_compaction_by_the_server_takes_no_turn_away(world, cli):
    thread = Thread(world, old=True).ask().call().call()
    thread.write("compacted", message="")
    assert cli.json("show", thread.id)["agents"][0]["turns"] == 2


def test_a_file_counts_once_as_it_is_compressed_or_archived(world, cli, home):
    root = Thread(world).ask().call(1000)
    child = Thread(world, root).ask().call(2000).finish()
    root.finish()
    world.now += 48 * HOUR
    monitor = monitor_of(world, home, root.id)
    for change in (lambda: None, lambda: compress(child.path), child.path.unlink, lambda: archive(root.path, home)):
        change()
        assert view_after(monitor, world, MINUTE).totals.input == cli.json("report")["totals"]["input"] == 3000
    shutil.rmtree(home / "sessions")
    assert cli.json("report")["totals"]["input"] == 3000  # from history


def test_a_rollouts_path_stands_for_its_session_wherever_it_is(world, cli, home, tmp_path):
    truth = recording("codex-parallel-subagents", world.claude_dir)
    home.rename(tmp_path / "elsewhere")
    for path in (tmp_path / "elsewhere").rglob("*.jsonl"):
        assert counts(cli.json("show", path)["totals"]) == truth["totals"]


def test_damage_costs_only_what_is_damaged(world, cli):
    good, cut = (Thread(world).ask().call().finish() for _ in range(2))
    with good.path.open("a") as file:
        file.write('{"type":"event_msg","payl\n{"type":"token_usage_record","payload":{"usage":[],"role":1}}\n')
    good.call()
    cut.path.rename(cut.path.with_suffix(".jsonl.zst"))
    good.path.with_name("rollout-empty.jsonl").touch()
    status, out, err = cli.run("report", "--json")
    assert (status, json.loads(out)["totals"]["calls"]) == (0, 2)
    assert "damaged compressed file" in out + err


def test_only_rollouts_and_titles_are_opened(world, home):
    [session, _] = recording("codex-compact-new", world.claude_dir)["sessions"]
    for name in ("auth.json", "config.toml", "state_5.sqlite"):
        (home / name).write_text("secret")
    program = f"""
import sys
from tokwatch.tui.cli import main
opened = set()
sys.addaudithook(lambda event, args: event in ("open", "sqlite3.connect") and opened.add(str(args[0])))
for words in (["report"], ["show", "{session}"], ["handover", "{session}"]):
    sys.argv[1:] = words
    assert main() == 0
print(*opened, sep="\\n", file=sys.stderr)
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, encoding="utf-8", check=True)
    names = {os.path.basename(path) for path in ran.stderr.splitlines() if ".codex" + os.sep in path}
    assert {name for name in names if not name.startswith("rollout-")} == {"session_index.jsonl"}


# Tools and words

RED = "E   assert 1 == 2\n1 failed in 0.1s"
PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n-x\n+y\n*** Add File: b.py\n+z\n*** End Patch"


@pytest.mark.parametrize(
    ("name", "given", "output"),
    [
        ("exec", 'text(await tools.exec_command({"cmd": "make a"}))', script_output(exit_code=2, output="Error: no")),
        ("exec", "const r = await tools.exec_command({cmd: 'make a'});", script_output(exit_code=0, output=RED)),
        ("exec_command", {"cmd": "make a"}, "Wall time: 1 seconds\nProcess exited with code 1\nOutput:\nError: no"),
        ("shell_command", {"command": "cd /x && make a"}, "Exit code: 1\nWall time: 1 seconds\nOutput:\nError: no"),
        ("shell", {"command": ["bash", "-lc", "make a"]}, '{"output":"Error: no","metadata":{"exit_code":1}}'),
    ],
)
def test_a_command_that_keeps_failing_is_stuck(world, cli, home, processes, name, given, output):
    processes.append("codex")
    root = Thread(world, old=True).ask().call()
    child = Thread(world, root, old=True).ask()
    for _ in range(8):
        child.tool(name, given, output)
    [alert] = [alert for alert in cli.json("show", root.id)["agents"][1]["alerts"] if alert["rule"] == "stuck"]
    assert "make a" in json.dumps(alert)


def test_a_slow_command_gets_its_result_from_the_poll(world, home):
    thread = Thread(world).ask()
    thread.tool("exec", "await tools.exec_command({cmd: `pytest`})", script_output(session_id=7, output=""))
    thread.tool("exec", "await tools.write_stdin({session_id: 7})", script_output(exit_code=1, output=RED))
    command = events_in(home, events.ToolStarted)[0].id
    assert [end.outcome for end in events_in(home, events.ToolEnded) if end.id == command] == ["running", "failed"]


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("apply_patch", PATCH),
        ("shell", {"command": ["apply_patch", PATCH]}),
        ("exec", f"const patch = {json.dumps(PATCH)};\ntext(await tools.apply_patch(patch));"),
    ],
)
def test_the_hand_over_has_the_request_the_edits_and_the_plan(world, cli, name, given):
    thread = Thread(world)
    thread.inject("user", "# AGENTS.md instructions for /work/shop\nINJECTED")
    thread.ask("Mend the tax.").tool(name, given, "Success.")
    thread.tool("apply_patch", PATCH.replace(".py", ".rs"), "apply_patch verification failed: no such line")
    thread.tool("update_plan", {"plan": [{"step": "Outdated", "status": "pending"}]}, "Plan updated")
    thread.tool("exec", 'await tools.update_plan({plan: [{step: "Round down", status: "pending"}]})', "{}")
    note = cli("handover", thread.id)
    assert all(words in note for words in ("Mend the tax.", "a.py", "b.py", "Round down"))
    assert not any(words in note for words in ("INJECTED", "- a.rs", "Outdated"))


def test_the_feed_has_each_call_in_its_turn_with_its_text(world, home):
    [session] = recording("codex-plain", world.claude_dir)["sessions"]
    reader = FeedReader(sources_in(home).homes)
    row = monitor_of(world, home, session).read_all().sessions[0].controller
    feed = reader.read(row)
    calls = [item for item in feed if item.call]
    assert [item.turn for item in calls] == [1, 2, 2, 2, 3, 5]
    assert (calls[0].call.words, calls[4].call.outcome) == ("I will read the cart module.", "failed")
    assert "cat missing.txt" in reader.text(Locator(calls[4].stream, calls[4].at, calls[4].call.start.id))
    assert reader.text(calls[4].result).startswith("Exit code 1\ncat: missing.txt")
    assert reader.text(row.prompt) == "Explain how the cart total is worked out."


def test_an_encrypted_task_is_not_shown(world, home):
    content = [{"text": "Message Type: NEW_TASK\nPayload:\n"}, {"encrypted_content": "gAAAA" + "Qz" * 60}]
    thread = Thread(world)
    thread.write("event_msg", type="task_started")
    thread.write("response_item", type="agent_message", author="/root", recipient="/root/a", content=content)
    assert [prompt.opening for prompt in events_in(home, events.Prompted)] == [""]


def test_a_new_title_shows_though_the_rollout_has_not_changed(world, cli, home):
    thread = Thread(world).ask("Mend the tax.").call().finish()
    assert "Mend the tax" in cli("show", thread.id)
    (home / "session_index.jsonl").write_text(json.dumps({"id": thread.id, "thread_name": "Rounding"}) + "\n")
    assert "Rounding" in cli("show", thread.id)


@pytest.mark.parametrize(
    ("prompt", "title"),
    [
        ("# Files mentioned by the user:\n\n## a.png: /a.png\n\n## My request for Codex:\nAdd a logo", "Add a logo"),
        ("# Context from my IDE setup:\n\n## Open tabs:\n- a.py\n\n## My request:\nMend [a.py](/w/a.py)", "Mend a.py"),
        ("## User Input\n\n```text\nPlan the login\n```\n\nMind the input.\n\n## Outline\n1. Set up", "Plan the login"),
        ("## User Input\n\n```text\n\n```\n\nMind the input.\n\n## Goal\n\nFind the gaps", "Find the gaps"),
        ("## What this list is for\n\nCheck the spec\n\n## User Input\n\n```text\n\n```\n", "Check the spec"),
        ("## Goal\nRound the tax down", "Round the tax down"),
        ("# Round the tax down", "Round the tax down"),
    ],
)
def test_a_title_is_the_users_words(world, cli, home, prompt, title):
    thread = Thread(world).ask(prompt).call().finish()
    assert cli.json("show", thread.id)["title"] == sources_in(home).first.preview(thread.id).title == title


def test_a_name_given_in_the_rollout_is_the_title(world, cli):
    thread = Thread(world).ask("Mend the tax.").call().finish()
    thread.write("event_msg", type="thread_name_updated", thread_name="Rounding")
    assert cli.json("show", thread.id)["title"] == "Rounding"


def test_the_approval_reviewer_is_named_and_has_no_alerts(world, cli, processes):
    processes.append("codex")
    root = Thread(world, old=True).ask().call()
    reviewer = Thread(world, old=True, parent_thread_id=root.id, source={"subagent": {"other": "guardian"}})
    worker = Thread(world, root, old=True)
    for thread in (reviewer.ask(), worker.ask()):
        for _ in range(300):
            thread.call()
    agents = {agent["description"]: agent for agent in cli.json("show", root.id)["agents"]}
    assert (agents["approval reviewer"]["role"], agents["approval reviewer"]["alerts"]) == ("helper", [])
    assert "turns" in [alert["rule"] for alert in agents["help"]["alerts"]]


@pytest.mark.parametrize(
    ("meta", "name"),
    [
        ({"agent_nickname": "Volta", "agent_path": "/root/weigh_dough"}, "weigh_dough"),
        ({"agent_nickname": "Volta"}, "Volta: Weigh the dough"),
        ({"source": {"subagent": {"thread_spawn": {"agent_nickname": "Volta"}}}}, "Volta: Weigh the dough"),
        ({"source": {"subagent": "review"}}, "review"),
    ],
)
def test_a_subagent_is_named_by_its_task_or_else_its_nickname(world, cli, meta, name):
    root = Thread(world).ask().call()
    Thread(world, parent_thread_id=root.id, **meta).ask("Weigh the dough").call()
    child = cli.json("show", root.id)["agents"][1]
    assert (child["description"], child["role"]) == (name, "subagent")


# Outcomes


@pytest.mark.parametrize(
    ("kind", "state"), [("internal_server_error", "failed"), (None, "failed"), ("thread_rollback_failed", "done")]
)
def test_an_error_event_fails_the_task_unless_the_task_goes_on(world, cli, kind, state):
    thread = Thread(world, old=True).ask().call()
    thread.write("event_msg", type="error", message="No.", codex_error_info=kind)
    assert cli.json("show", thread.finish().id)["agents"][0]["state"] == state
    assert cli.json("show", thread.ask("Again.").call().finish().id)["agents"][0]["state"] == "done"


@pytest.mark.parametrize("is_repeated", [False, True])
def test_an_error_event_for_a_limit_is_one_lock_out(world, home, is_repeated):
    error = {"message": "No more.", "codex_error_info": "usage_limit_exceeded"}
    thread = Thread(world).ask().call(primary=window(100))
    thread.write("event_msg", type="error", **error)
    thread.finish(error=error if is_repeated else None)
    [ended] = events_in(home, events.Ended)
    assert (ended.ending, ended.limit.refused, ended.limit.resets) == ("failed", True, START + 2 * HOUR)


@pytest.mark.parametrize("command", ["bake " + "--tray " * 500, "bake <<E\nProcess exited with code 7\nOutput:\nE"])
@pytest.mark.parametrize(
    ("status", "outcome"),
    [("exited with code 2", "failed"), ("exited with code 0", "ok"), ("running with session ID 7", "running")],
)
def test_a_command_that_is_echoed_above_its_status_keeps_its_outcome(world, home, command, status, outcome):
    Thread(world).ask().tool("exec_command", {"cmd": command}, f"Command: {command}\n{command_output(status)}")
    assert feed_in(home)[0][2] == outcome


@pytest.mark.parametrize(("code", "outcome"), [(0, "ok"), (1, "failed")])
def test_an_end_event_ends_the_command_with_that_process_id(world, home, code, outcome):
    thread = Thread(world, old=True).ask()
    for process in (7, 8):
        thread.tool("exec_command", {"cmd": "make"}, command_output(f"running with session ID {process}"))
    thread.write("event_msg", type="exec_command_end", process_id="8", command=["sh", "-c", "make"], exit_code=code)
    assert feed_in(home) == [("shell", "make", "running"), ("shell", "make", outcome)]


def test_a_refused_write_does_not_end_its_command(world, home):
    thread = Thread(world).ask().tool("exec_command", {"cmd": "make"}, command_output("running with session ID 7"))
    thread.tool("write_stdin", {"session_id": 7, "chars": "y"}, "write_stdin failed: stdin is closed for this session")
    assert feed_in(home) == [("shell", "make", "running"), ("write_stdin", "make", "failed")]
    thread.tool("write_stdin", {"session_id": 7}, command_output("exited with code 0"))
    assert [outcome for *_, outcome in feed_in(home)] == ["ok", "failed", "ok"]


@pytest.mark.parametrize(
    ("output", "outcome"),
    [
        ("collab spawn failed: too many threads", "failed"),
        ("No such agent type", "failed"),
        ('{"task_name":"a"}', "ok"),
    ],
)
def test_a_spawn_that_answers_in_words_has_failed(world, home, output, outcome):
    Thread(world).ask().tool("spawn_agent", {"task_name": "weigh"}, output)
    assert feed_in(home) == [("spawn_agent", "weigh", outcome)]


def test_searches_are_in_the_feed(world, home):
    thread = Thread(world).ask()
    thread.write("response_item", type="web_search_call", status="completed", action={"query": "rye flour"})
    thread.write("response_item", type="web_search_call", status="failed", action={"url": "https://example.com"})
    thread.write("response_item", type="tool_search_call", call_id="c", arguments={"query": "oven"})
    thread.write("response_item", type="tool_search_output", call_id="c", tools=[])
    assert feed_in(home) == [
        ("web_search", "rye flour", "ok"),
        ("web_search", "https://example.com", "failed"),
        ("tool_search", "oven", "ok"),
    ]


@pytest.mark.parametrize(
    ("result", "outcome"), [({"Ok": {}}, "ok"), ({"Ok": {"isError": True}}, "failed"), ({"Err": "gone"}, "failed")]
)
def test_an_mcp_call_has_the_outcome_of_its_end_event(world, home, result, outcome):
    thread = Thread(world).ask()
    thread.write("response_item", type="function_call", call_id="c", namespace="mcp__oven", name="heat", arguments="{}")
    thread.write("event_msg", type="mcp_tool_call_end", call_id="c", invocation={"tool": "heat"}, result=result)
    thread.write("response_item", type="function_call_output", call_id="c", output="[]")
    assert feed_in(home) == [("mcp__oven__heat", "", outcome)]


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("exit=0", "ok"),
        ("exit=128", "failed"),
        ("Exit code: 1", "failed"),
        ("SESSION_ID=7", "running"),
        ("exit=1\n", "ok"),
    ],
)
def test_a_status_that_a_script_prints_is_read_but_not_a_commands_own_line(world, home, text, outcome):
    Thread(world).ask().tool("exec", "await tools.exec_command({cmd: 'git push'})", printed("Pushing\n", text))
    assert feed_in(home) == [("shell", "git push", outcome)]


@pytest.mark.parametrize("was_seen", [True, False])
def test_a_wait_for_a_script_that_polls_is_named_after_the_command(world, home, was_seen):
    thread = Thread(world).ask()
    if was_seen:
        thread.tool("exec", "await tools.exec_command({cmd: 'make'})", printed("", "SESSION_ID=7"))
    waiting = "Script running with cell ID 1\nWall time 10 seconds\nOutput:\n"
    thread.tool("exec", "await tools.write_stdin({session_id: 7})", waiting)
    thread.tool("wait", {"cell_id": "1"}, script_output(exit_code=2, output=""))
    assert {target for _, target, _ in feed_in(home)} == {"make" if was_seen else "command 7"}
    assert feed_in(home)[0][2] == "failed"


def test_a_profile_adds_a_polls_output_to_its_command(world, cli):
    thread = Thread(world).ask().call(2000)
    thread.tool("exec_command", {"cmd": "make"}, command_output("running with session ID 7"))
    thread.tool("write_stdin", {"session_id": 7}, command_output("exited with code 0", "built\n" * 4000))
    folded = cli("profile", thread.call(9000).finish().id, "--folded")
    tokens = {path: int(size) for path, size in (line.rsplit(" ", 1) for line in folded.splitlines())}
    assert tokens["shell;make"] > 5000
    assert "write_stdin" not in folded


# Limits


def used(shown):
    return {limit["window"]: limit["used_percentage"] for limit in shown["limits"]}


def test_a_window_is_named_by_its_length(world, cli):
    thread = Thread(world).ask().call(primary=window(40, 10080), secondary=window(90, 1440))
    thread.call(limit_id="one_model", primary=window(70))
    assert used(cli.json("show", thread.id)) == {"1_day": 90, "seven_day": 40}


@pytest.mark.parametrize("minutes, name, title", [(10080, "seven_day", "7D"), (43200, "30_day", "30D")])
def test_points_and_the_report_use_the_shortest_window_that_there_is(world, cli, minutes, name, title):
    thread = Thread(world).ask()
    for percent in (90, 92, 95):
        world.now += MINUTE
        thread.call(100_000, primary=window(percent, minutes))
    shown = cli.json("show", thread.id)
    assert (used(shown), shown["limit_points"]) == ({name: 95}, {"five_hour": None, name: 5})
    assert f"{title} is each agent's" in cli("show", thread.id)
    row = cli.json("report", "--by", "window")["groups"][0]
    assert (row["window"], row["peak_percentage"], row["heaviest"][0]["points"]) == (name, 95, 5)


@pytest.mark.parametrize("limit_id", ["codex", "codex_bengalfox"])
def test_a_model_with_a_meter_of_its_own_makes_no_window_of_the_plans(world, cli, limit_id):
    plain = Thread(world).ask().call(primary=window(24))
    spark = Thread(world, old=True).ask()
    spark.write("turn_context", model="gpt-5.3-codex-spark")
    spark.call(limit_id=limit_id, primary=window(97) | {"resets_at": (START + 4 * HOUR) // SECOND})
    assert used(cli.json("show", plain.id)) == {"five_hour": 24}
    assert used(cli.json("show", spark.id)) == {"five_hour_spark": 97}
    assert [row["peak_percentage"] for row in cli.json("report", "--by", "window")["groups"]] == [24]


def test_a_thread_with_an_api_key_shows_no_limits(world, cli):
    Thread(world).ask().call(primary=window(96))
    assert cli.json("show", Thread(world).ask().call().id)["limits"] == []


def test_the_newest_reading_may_be_another_sessions(world, cli, home):
    shown = Thread(world).ask().call(primary=window(10))
    monitor, other = monitor_of(world, home, shown.id), Thread(world).ask()
    assert view_after(monitor, world).meter.limits[0].used == 10
    for percent in (11, 11, 12, 13, 14, 15):
        world.now += MINUTE
        other.call(100_000, primary=window(percent))
    assert view_after(monitor, world, MINUTE).meter.limits[0].used == 15
    assert used(cli.json("show", shown.id)) == {"five_hour": 15}
    assert cli.json("show", other.id)["agents"][0]["limit_points"] == {"five_hour": 5}
    assert "15%" in cli("report", "--by", "window")


def test_a_refusal_names_the_window_that_is_full(world, home):
    thread = Thread(world).ask().call(primary=window(100), secondary=window(40, 10080))
    thread.finish(error={"message": "No more.", "codex_error_info": "usage_limit_exceeded"})
    [ended] = events_in(home, events.Ended)
    assert (ended.ending, ended.limit.window, ended.limit.resets) == ("failed", "five_hour", START + 2 * HOUR)


# Who is writing


@on_linux
def test_agents_run_for_as_long_as_the_lock_is_held(world, home):
    import fcntl

    root = Thread(world).ask().call()
    Thread(world, root).ask().call()
    root.write("response_item", type="function_call", call_id="c", name="wait_agent", arguments="{}")
    root.call()
    (home / "thread-writer-locks").mkdir()
    monitor = monitor_of(world, home)
    with open(home / "thread-writer-locks" / f"{root.id}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert states(view_after(monitor, world, HOUR)) == ["running", "running"]
    assert states(view_after(monitor, world)) == ["stopped", "stopped"]


@on_linux
@pytest.mark.parametrize("is_at_rest", [True, False])
def test_the_monitor_follows_new_but_does_not_leave_a_thread_at_work(world, home, is_at_rest):
    import fcntl

    first, monitor = Thread(world).ask().call(), monitor_of(world, home)
    if is_at_rest:
        first.finish()
    locks = home / "thread-writer-locks"
    locks.mkdir()
    with open(locks / f"{first.id}.lock", "w") as kept:
        fcntl.flock(kept, fcntl.LOCK_EX)
        assert view_after(monitor, world).id == first.id
        second = Thread(world).ask().call()
        with open(locks / f"{second.id}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            assert view_after(monitor, world).id == (second.id if is_at_rest else first.id)


@on_linux
def test_a_fresh_copy_is_stopped_unless_it_grows(world, home, processes):
    processes.append("codex")
    thread = Thread(world).ask()
    monitor = monitor_of(world, home, thread.id)
    assert states(view_after(monitor, world)) == ["stopped"]
    thread.call()
    assert states(view_after(monitor, world)) == ["running"]


@pytest.mark.parametrize("old", [True, False])
def test_without_locks_a_thread_is_stopped_once_no_codex_runs(world, home, processes, monkeypatch, old):
    if not old:
        monkeypatch.setattr(liveness, "_lock_holders", lambda: None)
    processes.append("codex")
    monitor = monitor_of(world, home, Thread(world, old=old).ask().id)
    assert states(view_after(monitor, world)) == ["running"]
    processes.clear()
    assert states(view_after(monitor, world, 6 * SECOND)) == ["stopped"]


def test_a_rollout_with_a_damaged_first_line_is_named(world, cli):
    Thread(world).ask().call()
    damaged = Thread(world).ask().call()
    damaged.path.write_bytes(b"\0" * 40 + damaged.path.read_bytes()[40:])
    assert f"{damaged.path.name}" in str(cli.json("report")["unreadable_files"])


def test_a_quoted_percentage_and_a_coloured_prompt_are_read(world, cli):
    window = {"used_percent": "12.5", "window_minutes": "300", "resets_at": str((world.now + HOUR) // SECOND)}
    thread = Thread(world).ask("\x1b[1;32mFix\x1b[0m the cart").call(primary=window)
    shown = cli.json("show", thread.id)
    assert (shown["title"], shown["limits"][0]["used_percentage"]) == ("Fix the cart", 12.5)


def test_a_hand_over_is_not_armed_and_says_how_to_paste_it(world, cli):
    status, _, error = cli.run("handover", Thread(world).ask().call().id, "--arm")
    assert (status, error.endswith("does not run in Codex. Type /new, then paste the note.\n")) == (1, True)


@pytest.mark.parametrize(
    "first_output",
    ["Script running with cell ID 1\nWall time 2 seconds\nOutput:\n", script_output(session_id=7, output="")],
)
@pytest.mark.parametrize("code, outcome", [(0, "ok"), (127, "failed")])
def test_a_slow_command_that_is_never_polled_ends_when_codex_logs_it(world, home, first_output, code, outcome):
    thread = Thread(world).ask()
    thread.tool("exec", "await tools.exec_command({cmd: `sleep 3; pytest`})", first_output)
    thread.write(
        "response_item", type="custom_tool_call", call_id="next", name="exec", input="tools.exec_command({cmd: 'make'})"
    )
    for command, exit_code in (("make", 0), ("sleep 3; pytest", code)):
        item = {"type": "CommandExecution", "command": ["bash", "-lc", command], "exit_code": exit_code}
        thread.write("event_msg", type="item_completed", item=item)
    thread.write(
        "response_item", type="custom_tool_call_output", call_id="next", output=script_output(exit_code=0, output="")
    )
    slow = events_in(home, events.ToolStarted)[0].id
    ends = [(end.id, end.outcome) for end in events_in(home, events.ToolEnded)]
    assert ends == [(slow, "running"), (slow, outcome), ("next", "ok")]
