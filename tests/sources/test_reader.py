"""Shapes of input that have broken other tools."""

import json
import os
import tracemalloc

import pytest

from support import append, counts, reply_line
from tokwatch.core.sources import jsonl, records

ONE, TWO, THREE = (reply_line(f"msg_{n}", sessionId="") for n in (1, 2, 3))
BLOB = b'{"type":"api-request-blob","sessionId":"s","message":{"content":"a copy of a message"}}\n'


def shown(world, content):
    controller = world.session()
    append(controller, content)
    return world.snapshot(controller)


def reordered(line):
    return json.dumps(json.loads(line), sort_keys=True, separators=(" , ", " : ")).encode() + b"\n"


@pytest.mark.parametrize(
    "content",
    [
        (ONE + TWO).replace(b"\n", b"\r\n"),
        (ONE + TWO).replace(b"\n", b"\r"),
        ONE + TWO.replace(b": 100", b': "100"'),
        b"\xef\xbb\xbf" + ONE + TWO,
        b"\n\n" + ONE + b"  \n\r\n" + TWO + b"\n",
        reordered(ONE) + reordered(TWO),
        ONE + TWO.rstrip(),
        ONE + b'[1]\n"usage"\nnull\n7\n{}\n{"type":["assistant"]}\n' + TWO,
        ONE + TWO + ONE + TWO,
        ONE + reply_line("msg_2", content=[{"type": "text", "text": "cut \ud83d"}]),
        ONE + reply_line("msg_2", odd=float("nan")),
        ONE + TWO.replace(b"u-msg", b"\xff\xfe"),
        ONE
        + reply_line("msg_2", content=[{"type": "text", "text": "a\u2028b"}]).replace(b"\\u2028", "\u2028".encode()),
        ONE + reply_line("msg_x", model="<synthetic>") + TWO,
        ONE + json.dumps({"type": "progress", "data": {"message": json.loads(THREE)}}).encode() + b"\n" + TWO,
    ],
    ids=[
        "crlf",
        "cr",
        "quoted",
        "bom",
        "blank",
        "order",
        "no-newline",
        "no-record",
        "repeats",
        "surrogate",
        "nan",
        "bad-utf8",
        "u2028",
        "synthetic",
        "progress",
    ],
)
def test_harmless_oddities_give_the_clean_figures(world, content):
    snapshot = shown(world, content)
    assert counts(snapshot.sessions[0].totals) == {
        "calls": 2,
        "input": 2,
        "cache_write": 20,
        "cache_read": 200,
        "output": 10,
    }
    assert (snapshot.damaged_lines, snapshot.sessions[0].unreadable_replies) == (0, 0)


@pytest.mark.parametrize(
    "content",
    [
        ONE + b"\0" * 500 + TWO,
        ONE + THREE[:90] + TWO,
        ONE.rstrip() + TWO,
        ONE + THREE[:-20] + b"\n" + TWO,
        ONE + BLOB[:-9] + TWO,
        ONE + BLOB + BLOB.rstrip() + TWO,
    ],
    ids=["nul", "cut-then-whole", "two-on-a-line", "cut", "after-a-cut-blob", "after-a-blob"],
)
def test_whole_records_are_salvaged_and_the_damage_is_counted(world, content):
    snapshot = shown(world, content)
    assert (snapshot.sessions[0].totals.calls, snapshot.damaged_lines) == (2, 1)


@pytest.mark.parametrize("wrong", [None, "lots", -5, True, [1], {"a": 1}, 2**70])
def test_a_field_of_the_wrong_type_stops_nothing(world, wrong):
    odd = reply_line(
        "msg_2",
        usage={"output_tokens": wrong, "cache_creation": wrong, "iterations": wrong},
        timestamp=wrong,
        effort=wrong,
    )
    tool = {"type": "tool_use", "id": wrong, "name": wrong, "input": wrong}
    other = json.dumps({"type": "user", "message": wrong, "toolUseResult": wrong}).encode() + b"\n"
    totals = shown(world, ONE + odd + other + reply_line("msg_3", content=[tool, wrong])).sessions[0].totals
    assert (totals.calls, totals.cache_read, totals.output) == (3, 300, 10)


def test_a_gateways_calls_count_and_are_unpriced(world):
    line = reply_line(
        "chatcmpl-9", "acme/large-2", usage={"cache_read_input_tokens": None, "cache_creation_input_tokens": None}
    )
    totals = shown(world, line).sessions[0].totals
    assert (totals.calls, totals.tokens, totals.cost) == (1, 6, None)


@pytest.mark.parametrize("old, new", [(b'"usage"', b'"metering"'), (b"_tokens", b"Tokens")])
def test_format_drift_is_loud(world, cli, old, new):
    controller = world.session()
    append(controller, (ONE + TWO).replace(old, new))
    text = cli("show")
    assert "2 replies have no readable usage" in text
    assert "0 tokens" not in text
    assert "No advice" in text
    assert "format may have changed" in cli.error("report")


def test_a_line_past_the_limit_is_skipped_and_reported_in_bounded_memory(world, monkeypatch):
    monkeypatch.setattr(jsonl, "LONGEST_LINE", 300_000)
    controller = world.session()
    append(controller, ONE + reply_line("msg_9", padding="x" * 20_000_000) + TWO)
    tracemalloc.start()
    snapshot = world.snapshot(controller)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (snapshot.sessions[0].totals.calls, snapshot.too_long_lines) == (2, 1)
    assert peak < 4_000_000


@pytest.mark.parametrize("depth, calls, damaged", [(1000, 3, 0), (900_000, 2, 1)])
def test_nesting_past_the_limit_is_skipped_and_reported(world, depth, calls, damaged):
    deep = THREE[:-2] + b', "deep": ' + b"[" * depth + b"]" * depth + b"}\n"
    snapshot = shown(world, ONE + deep + TWO)
    assert (snapshot.sessions[0].totals.calls, snapshot.damaged_lines) == (calls, damaged)


def test_a_line_of_a_million_objects_is_skipped_and_reported(world):
    snapshot = shown(world, ONE + THREE[:-2] + b', "wide": [' + b"{}," * records.MOST_CONTAINERS + b"{}]}\n" + TWO)
    assert (snapshot.sessions[0].totals.calls, snapshot.damaged_lines) == (2, 1)


def test_inline_subagents_are_not_the_controllers_context(world):
    controller = world.session()
    task = {"type": "tool_use", "id": "t1", "name": "Task", "input": {"description": "Look around", "prompt": "Look."}}
    prompt = {"type": "user", "isSidechain": True, "uuid": "p", "parentUuid": None, "message": {"content": "Look."}}
    inner = reply_line("msg_2", usage={"cache_read_input_tokens": 7}, isSidechain=True, parentUuid="p")
    append(controller, reply_line(content=[task]) + json.dumps(prompt).encode() + b"\n" + inner)
    rows = world.view(controller).rows.values()
    assert [(row.name, len(row.turns), row.context) for row in rows] == [("controller", 1, 111), ("Look around", 1, 18)]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_file_that_cannot_be_read_is_listed_and_stops_nothing(world, cli):
    controller = world.session()
    agent = world.agent(controller, turns=2)
    os.mkfifo(agent.path.replace(agent.agent, "pipe"))
    for command in ("show", "report"):
        document = cli.json(command)
        assert document["totals"]["calls"] == 3
        assert [os.path.basename(file["path"]) for file in document["unreadable_files"]] == ["agent-pipe.jsonl"]
        assert "cannot read" in cli(command)


def test_names_that_are_not_utf8(world, cli):
    controller = world.session()
    world.work(controller, 2)
    project = os.path.dirname(controller.path)
    try:
        os.rename(controller.path, os.fsencode(project) + b"/caf\xe9.jsonl")
        os.rename(project, os.fsencode(project) + b"\xff")
    except (OSError, UnicodeError):
        pytest.skip("this file system takes only UTF-8 names")
    world.end_client(world.stage.session("/other"))
    assert cli.json("report", "--by", "session")["totals"]["calls"] == 2
    assert cli.json("show", "caf")["totals"]["calls"] == 2
