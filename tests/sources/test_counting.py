"""What a call is, through gateways, advisors and fallbacks; and spend that leaves no line."""

import json
import shutil
from itertools import permutations
from pathlib import Path

import pytest

from support import FIXTURES, append, counts, recording, reply_line, settled
from tokwatch.core.words import MINUTE

RESULT = (
    json.dumps({"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "t"}]}}).encode() + b"\n"
)


@pytest.mark.parametrize("case", sorted(path.name for path in (FIXTURES / "cases").iterdir()))
def test_shapes_from_other_peoples_reports(cli, case):
    expect = json.loads((FIXTURES / "cases" / case / "expect.json").read_text())
    shown = json.loads(cli(*expect["args"], "--claude-dir", FIXTURES / "cases" / case))
    for path, wanted in expect["want"].items():
        found = shown
        for key in path.split("."):
            found = found[0] if key == "id=controller" else found[key]
        assert found == wanted, path


def relayed(call_id, uuid, fresh, stop="tool_use", output=50, **fields):
    usage = {
        "input_tokens": fresh,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": 0,
        "output_tokens": output,
    }
    record = json.loads(reply_line(call_id, usage=usage, uuid=uuid, **fields))
    record["message"]["stop_reason"] = stop
    return json.dumps(record).encode() + b"\n"


@pytest.mark.parametrize("stop", ["tool_use", None])
@pytest.mark.parametrize("ids", [("1", "2"), ("", ""), ("relay", "relay"), ("chatcmpl-8Zk3xQ91mVb7",) * 2])
def test_a_relays_replies_count_in_each_session_and_once_in_a_fork(world, cli, ids, stop):
    sessions = [world.session(live=False) for _ in range(3)]
    for name, size, session in zip("aba", (1000, 1001, 1000), sessions, strict=True):  # the third copies the first
        lines = [relayed(ids[0], f"{name}1", size, stop), relayed(ids[0], f"{name}2", size, stop), RESULT]
        append(session, b"".join([*lines, relayed(ids[1], f"{name}3", size + 500, stop)]))
    totals = cli.json("report")["totals"]
    assert (totals["calls"], totals["input"], totals["output"]) == (4, 5002, 200)


def test_an_estimate_is_replaced_even_with_a_tool_result_between(world):
    controller = world.session()
    append(controller, relayed("x", "u1", 40_000, None, 1) + RESULT + relayed("x", "u2", 39_000))
    assert counts(world.view(controller).totals) == {
        "calls": 1,
        "input": 39_000,
        "cache_write": 0,
        "cache_read": 0,
        "output": 50,
    }


@pytest.mark.parametrize(
    "extra, calls, fresh",
    [
        ({"type": "compaction", "input_tokens": 9000, "output_tokens": 10}, 2, 9001),
        ({"type": "message", "model": "claude-fable-5", "input_tokens": 9000, "output_tokens": 0}, 1, 1),
    ],
)
def test_a_compaction_entry_is_spend_and_an_attempt_declined_before_any_output_is_not(world, extra, calls, fresh):
    answer = {"type": "fallback_message", "input_tokens": 1, "cache_read_input_tokens": 100}
    controller = world.session()
    append(controller, reply_line(usage={"iterations": [extra, answer]}) * 2)
    row = world.view(controller).controller
    assert (row.totals.calls, row.totals.input, len(row.turns), row.context) == (calls, fresh, 1, 101)


def test_all_zeros_give_no_advice(cli):
    assert "No advice" in cli("show", "--claude-dir", FIXTURES / "cases" / "all-zero")


def test_a_gateway_that_counts_only_the_output_gives_no_advice(world, cli):
    append(world.session(), relayed("msg_1", "u1", 0))
    assert "No advice" in cli("show")


def test_suggestions_show_beside_the_total(world, cli):
    recording("suggestions", world.claude_dir)
    assert "3.2M tokens +1.1M unlogged" in cli("show")
    assert "has 1.1M more, ≈$0.29, in calls that left no line" in " ".join(cli("report").split())
    report = cli.json("report")
    assert report["totals"]["cost_usd"] + report["unlogged"]["cost_usd"] == pytest.approx(2.1633448)
    assert cli.json("report", "--by", "day")["unlogged"] == report["unlogged"]


def test_a_fork_whose_original_is_gone_claims_nothing_of_the_total_that_it_inherited(world, cli):
    original, fork = recording("resume-fork", world.claude_dir)["sessions"]
    next(world.claude_dir.glob(f"projects/*/{original}.jsonl")).unlink()
    assert cli.json("show", fork)["unlogged"] is None


def test_a_gateway_that_answers_under_another_name_is_not_counted_twice(world, cli):
    controller = world.session()
    append(controller, reply_line(model="glm-5"))
    spent = {"inputTokens": 1, "cacheCreationInputTokens": 10, "cacheReadInputTokens": 130, "outputTokens": 5}
    controller.line(type="cost-state", modelUsage={"claude-opus-5-6": spent})
    assert counts(cli.json("show")["unlogged"]) == {
        "calls": 0,
        "input": 0,
        "cache_write": 0,
        "cache_read": 30,
        "output": 0,
    }


def test_a_headless_results_one_hour_writes_have_their_own_price(cli, tmp_path):
    spent = {"cacheCreationInputTokens": 1_000_000, "cacheCreationEphemeral1hInputTokens": 1_000_000}
    (tmp_path / "log").write_text(
        json.dumps({"type": "result", "session_id": "s", "modelUsage": {"claude-opus-5-6": spent}})
    )
    assert cli.json("show", tmp_path / "log")["totals"]["cost_usd"] == 8


def test_a_teammate_in_its_own_pane_is_in_its_leads_tree(world, cli):
    [lead] = recording("team-panes", world.claude_dir)["sessions"]
    shown, report = cli.json("show"), cli.json("report")
    teammate = shown["agents"][1]
    assert (shown["session_id"], teammate["role"], teammate["alerts"][0]["rule"]) == (lead, "teammate", "turns")
    assert (report["session_count"], report["subagents"]["subagent_count"]) == (1, 1)


@pytest.mark.parametrize(
    "gone, name", [("*/subagents/*.jsonl", "Helper"), ("*/subagents/*", "Helper"), ("*.jsonl", "the controller")]
)
@pytest.mark.parametrize("is_emptied", [False, True])
def test_a_missing_transcript_is_named(world, cli, gone, name, is_emptied):
    controller = world.session(live=False)
    world.agent(controller, turns=3, finish=True)
    for path in world.claude_dir.glob(f"projects/*/{gone}"):
        path.unlink()
        if is_emptied:
            path.touch()
    world.settle()
    assert cli.json("show", controller.session)["missing_transcripts"] == [name]
    assert f"transcript missing, so the total is too low: {name}" in cli("show", controller.session)
    assert cli.json("report")["missing_transcripts"] == 1


def test_many_forks_are_settled_in_one_pass(world, cli, monkeypatch):
    """Counted in comparisons, which would grow with the square of the forks."""
    from tokwatch.core.tree import ledger

    original = world.session(live=False)
    world.work(original, 10)
    for _ in range(60):
        shutil.copy(original.path, world.stage.session(original.cwd).path)
    looks, is_marked_copy = [], ledger._is_labelled_as_a_copy
    monkeypatch.setattr(ledger, "_is_labelled_as_a_copy", lambda *args: looks.append(1) or is_marked_copy(*args))
    assert (cli.json("report")["totals"]["calls"], len(looks)) == (10, 61 * 10)


@pytest.mark.parametrize("call_id", ["", "relay", "chatcmpl-8Zk3xQ91mVb7"])
def test_an_estimate_that_already_has_some_output_is_replaced(world, call_id):
    controller = world.session()
    append(controller, relayed(call_id, "u1", 40_000, None, 30) + relayed(call_id, "u2", 39_000, parentUuid="u1"))
    totals = world.view(controller).totals
    assert (totals.calls, totals.input, totals.output) == (1, 39_000, 50)


@pytest.mark.parametrize("call_id", ["", "relay"])
@pytest.mark.parametrize(
    "inputs, stop, outputs",
    [
        ((1000, 1100, 1200), None, (1, 1, 1)),  # no line ever gets the final counts
        ((1000, 1000, 1000), "tool_use", (50, 60, 55)),  # the input is a constant
        ((0, 0, 0), "tool_use", (50, 50, 50)),  # only the output is counted
    ],
)
def test_replies_without_ids_are_told_apart_when_their_counts_are_poor(world, call_id, inputs, stop, outputs):
    controller = world.session()
    for number, (fresh, output) in enumerate(zip(inputs, outputs, strict=True)):
        first = relayed(call_id, f"a{number}", fresh, stop, output, parentUuid=f"result{number}")
        append(
            controller, first + relayed(call_id, f"b{number}", fresh, stop, output, parentUuid=f"a{number}") + RESULT
        )
    totals = world.view(controller).totals
    assert (totals.calls, totals.input, totals.output) == (3, sum(inputs), sum(outputs))


@pytest.mark.parametrize("stop", ["tool_use", None])
def test_replies_without_ids_that_open_with_zeros(world, stop):
    controller = world.session()
    for number in range(3):
        opening = relayed("", f"a{number}", 0, None, 0, parentUuid=f"result{number}")
        append(controller, opening + relayed("", f"b{number}", 1000 + number, stop, parentUuid=f"a{number}") + RESULT)
    row = world.view(controller).controller
    assert (row.totals.calls, row.totals.input, row.unreadable_replies) == (3, 3003, 0)


@pytest.mark.parametrize("opening", [0, 40_000])
@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_copy_with_only_the_final_counts_is_no_new_call(world, cli, opening, order):
    controller, call_id = world.session(), "gen-1780300011-Qw3rT5yU7iO9pA1s"
    agents = [world.agent(controller, turns=0) for _ in order]
    monitor, before = world.monitor(), world.view(controller).totals
    streamed, closing = relayed(call_id, "u1", opening, None, 0), relayed(call_id, "u2", 39_000, parentUuid="u1")
    firsts = streamed, streamed, relayed(call_id, "u1", 39_000)
    for place in order:
        for line in (firsts[place], closing):
            append(agents[place], line)
            world.now += MINUTE
            live = settled(monitor).sessions[0].totals
    assert (live.calls - before.calls, live.input - before.input) == (1, 39_000)
    assert counts(cli.json("report")["totals"]) == counts(live)


@pytest.mark.parametrize("folder", [".", "moved/here"])
def test_an_agents_file_counts_anywhere_in_its_sessions_folder(world, cli, folder):
    controller = world.session(live=False)
    path = Path(world.agent(controller, turns=3, finish=True).path)
    whole, moved = counts(world.view(controller).totals), path.parent.parent / folder / path.name
    moved.parent.mkdir(parents=True, exist_ok=True)
    path.rename(moved)
    for command in (["report"], ["show", controller.session], ["show", moved]):
        assert counts(cli.json(*command)["totals"]) == whole
