"""True figures from runs of the real clients."""

import json
import shutil

import pytest

from support import FIXTURES, counts, folder_of_the_client, recording

CASES = sorted(path.name for path in (FIXTURES / "recordings").iterdir())


def assert_counts(found, true, output_is_a_floor):
    found = counts(found)
    if output_is_a_floor:  # a stream that was cut never got its final count
        assert found["output"] <= true["output"]
        found["output"] = true["output"]
    assert found == true


@pytest.mark.parametrize("case", CASES)
def test_show_agrees_with_the_truth(case, world, cli):
    truth = recording(case, world.claude_dir)
    for session, true in truth["sessions"].items():
        shown = cli.json("show", session)
        assert_counts(shown["totals"], true["totals"], truth["output_is_a_floor"])
        by_id = {agent["id"]: agent for agent in shown["agents"]}
        by_name = {agent["description"]: agent for agent in shown["agents"]}
        for expected in true["agents"]:
            agent = by_id[expected["id"]] if expected["id"] else by_name[expected["description"]]
            assert [agent[key] for key in ("state", "turns", "context")] == [
                expected[key] for key in ("state", "turns", "context")
            ]
            assert_counts(agent["totals"], expected["totals"], truth["output_is_a_floor"])
            parent = by_id[agent["parent"]]["description"] if agent["parent"] else None
            assert parent == expected["parent"]


@pytest.mark.parametrize("case", CASES)
def test_report_counts_each_call_once_even_over_two_copies(case, world, cli, tmp_path):
    truth = recording(case, world.claude_dir)
    flag, folder = folder_of_the_client(case, world.claude_dir)
    shutil.copytree(folder, tmp_path / "copy")
    alone = cli.json("report")
    assert_counts(alone["totals"], truth["totals"], truth["output_is_a_floor"])
    merged = cli.json("report", "--by", "session", flag, folder, flag, tmp_path / "copy")
    assert counts(merged["totals"]) == counts(alone["totals"])
    assert merged["subagents"]["subagent_count"] == alone["subagents"]["subagent_count"]
    for group in merged["groups"]:
        assert_counts(group["totals"], truth["sessions"][group["key"]]["totals"], truth["output_is_a_floor"])


@pytest.mark.parametrize(
    "case", [case for case in CASES if "served" in (FIXTURES / "recordings" / case / "truth.json").read_text()]
)
def test_totals_and_unlogged_add_up_to_what_was_served(case, world, cli):
    truth = recording(case, world.claude_dir)
    for documents in ([cli.json("report")], [cli.json("show", session) for session in truth["sessions"]]):
        parts = [document[part] for document in documents for part in ("totals", "unlogged")]
        assert {name: sum(part[name] for part in parts) for name in truth["served"]} == truth["served"]


@pytest.mark.parametrize("case", ["parallel", "nested", "auto-compact", "send-message", "workflow"])
def test_dollars_equal_the_clients_own(case, world, cli):
    recording(case, world.claude_dir)
    [transcript] = world.claude_dir.glob("projects/*/*.jsonl")
    records = [json.loads(line) for line in transcript.read_text().splitlines()]
    clients_own = [record["totalCostUSD"] for record in records if record["type"] == "cost-state"][-1]
    assert cli.json("report")["totals"]["cost_usd"] == pytest.approx(clients_own)


def test_an_agent_that_outlives_clear_is_one_whole_row_in_both_sessions(world, cli):
    truth = recording("clear-compact", world.claude_dir)
    rows = [cli.json("show", session)["agents"][1] for session in truth["sessions"]]
    assert [(row["description"], row["turns"], row["state"]) for row in rows] == [("Survey the tests", 6, "done")] * 2


def test_a_branch_does_not_list_the_agents_that_it_copied(world, cli):
    truth = recording("fork-subagent", world.claude_dir)
    for session, true in truth["sessions"].items():
        assert len(cli.json("show", session)["agents"]) == len(true["agents"])


def test_warm_up_agents_are_spend_but_not_subagents(world, cli):
    recording("parallel@2.0.77", world.claude_dir)
    assert cli.json("report")["subagents"]["subagent_count"] == 3


def test_a_headless_log_keeps_every_result_and_takes_the_last_totals(world, cli):
    truth = recording("stream-json", world.claude_dir)
    shown = cli.json("show", FIXTURES / "stream.jsonl")
    assert counts(shown["totals"]) == truth["totals"]
    assert shown["totals"]["cost_usd"] == pytest.approx(0.3604292)
    assert [result["text"] for result in shown["results"]] == ["The agent is running.", "It found two modules."]
    [true] = truth["sessions"].values()
    assert [(a["id"], a["turns"], a["state"]) for a in shown["agents"]] == [
        (a["id"], a["turns"], "done") for a in true["agents"]
    ]


def test_agent_files_whose_controller_is_gone_still_show(world, cli):
    [session] = recording("parallel@2.0.77", world.claude_dir)["sessions"]
    agents = sorted(world.claude_dir.glob("projects/*/agent-*.jsonl"))
    for path in set(world.claude_dir.glob("projects/*/*.jsonl")) - set(agents):
        path.unlink()
    assert [len(cli.json("show", name)["agents"]) for name in (agents[0], session)] == [1 + len(agents)] * 2


def test_an_empty_transcript_beside_warm_ups_alone_is_not_missing(world, cli):
    recording("parallel@2.0.77", world.claude_dir)
    for path in world.claude_dir.glob("projects/*/*.jsonl"):
        if not path.name.startswith("agent-"):
            path.write_bytes(b"")
        elif b"Warmup" not in path.read_bytes():
            path.unlink()
    assert cli.json("report")["missing_transcripts"] == 0
