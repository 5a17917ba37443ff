"""Turn numbers, and tool calls paired with their results."""

from tokwatch.core.model.calls import CallInfo, Usage
from tokwatch.core.model.events import OWN, Compacted, Replied, ReplyText, ToolEnded, ToolStarted
from tokwatch.core.store.activity import RECENT_CALLS
from tokwatch.core.store.codec import decode, encode
from tokwatch.core.store.logs import AgentLog
from tokwatch.core.store.turns import TurnTracker


def reply(call_id, kind="turn"):
    return Replied(OWN, 1, 0, call_id, CallInfo("model", kind=kind), Usage(context=10))


def start(use_id, before_usage=False, kind="shell"):
    return ToolStarted(OWN, 1, 0, use_id, "tool", kind, use_id, 0, before_usage=before_usage)


def end(use_id, outcome="ok"):
    return ToolEnded(OWN, 2, 0, use_id, outcome, 5)


def tracked(tracker, *events):
    return [(call.start.id, call.turn, call.outcome) for call in map(tracker.track, events) if call]


def test_repeats_and_side_calls_are_no_turns_and_a_tool_may_come_before_its_usage():
    events = reply("a"), reply("a"), reply("b", "advisor"), start("x"), start("y", before_usage=True), reply("c")
    assert tracked(TurnTracker(), *events, end("x", "failed"), end("unknown")) == [
        ("x", 1, "running"),
        ("y", 2, "running"),
        ("x", 1, "failed"),
    ]


def test_a_turn_that_proves_to_be_a_compaction_gives_its_number_back():
    compacted = Compacted(OWN, 1, 0, "b")
    events = reply("a"), reply("b"), compacted, compacted, reply("c"), start("x")
    assert tracked(TurnTracker(), *events) == [("x", 2, "running")]


def test_it_goes_on_from_the_cache_and_waits_for_a_slow_commands_last_result():
    tracker = TurnTracker()
    tracked(tracker, reply("a"), ReplyText(OWN, 1, 0, "Testing"), start("x"), end("x", "running"), reply("b"))
    tracker = decode(encode(tracker), TurnTracker)
    call = tracker.track(end("x", "failed"))
    assert (call.turn, call.outcome, call.words, tracker.tool_calls) == (1, "failed", "Testing", {})


def test_calls_that_never_end_do_not_pile_up_unless_all_are_kept():
    bounded, whole, starts = TurnTracker(), TurnTracker(keeps_all_calls=True), [start(str(n)) for n in range(500)]
    tracked(bounded, *starts)
    assert len(tracked(whole, *starts, *starts)) == len(whole.tool_calls) == 500
    assert list(bounded.tool_calls) == [str(n) for n in range(372, 500)]


def test_every_edit_of_a_large_patch_counts():
    log, files = AgentLog(), [f"{n}.py" for n in range(RECENT_CALLS + 5)]
    for event in (reply("a"), *(start(file, kind="edit") for file in files), *map(end, files)):
        log.take(event)
    assert list(log.activity.edits) == files
