"""The commands that print and leave."""

import json

from bench import print_row
from live import LiveSession


def timed(bench, command, name, **options):
    return lambda: bench.run(command, name, **options)[0]


def measure_report(bench):
    ccusage = bench.arguments.ccusage
    for name, size in (("month", "one month"), ("ten-months", "ten months")):
        own, peer = [bench.tokwatch, "report"], [ccusage, "claude", "daily", "--json", "--offline"]
        if ccusage:
            ours, theirs = bench.json(name, "report")["totals"], json.loads(bench.run(peer, name)[1])["totals"]
            assert ours["cache_read"] == theirs["cacheReadTokens"], "the two programs did not read the same calls"
        first, cached, other = bench.medians(
            timed(bench, own, name, cached=False),
            timed(bench, own, name),
            timed(bench, peer, name) if ccusage else None,
        )
        print_row(f"`report`, first run, {size}", first, other, "ccusage")
        print_row(f"`report`, cached, {size}", cached, other, "ccusage")


def measure_hooks(bench):
    session = LiveSession(bench, "session-100")
    request = {"session_id": session.id, "transcript_path": str(session.transcript), "hook_event_name": "PreToolUse"}

    def after_a_call(command, **fields):
        trial = timed(bench, [bench.tokwatch, command], session.name, stdin=json.dumps(request | fields).encode())
        return lambda: session.append() or trial()

    trials = {
        "`hook`, for the controller": after_a_call("hook"),
        "`hook`, for a subagent": after_a_call("hook", agent_id=session.agent["id"], tool_name="Bash"),
        "`statusline`, 100 subagents": after_a_call("statusline"),
    }
    bare, *own = bench.medians(timed(bench, [bench.python, "-c", ""], session.name), *trials.values(), runs=25)
    for what, seconds in zip(trials, own, strict=True):
        print_row(what, seconds, bare, "bare Python")


def measure_others(bench):
    sessions = [plan["session_id"] for plan in bench.json("month", "report")["plans"][-2:]]
    trials = [("`--help`", "month", ["--help"]), ("`compare`, 74 and 98 subagents", "month", ["compare", *sessions])]
    for name, size in (
        ("session-100", "100 subagents"),
        ("session-1000", "1,000 subagents"),
        ("sessions-5000", "5,000 sessions"),
    ):
        trials.append((f"`show`, cached, {size}", name, ["show"]))
    for by in ("day", "project", "session", "model", "effort", "type"):
        trials.append((f"`report --by {by}`, ten months", "ten-months", ["report", "--by", by]))
    trials.append(("`report --csv`, one month", "month", ["report", "--csv"]))
    trials.append(("`report --csv`, ten months", "ten-months", ["report", "--csv"]))
    trials.append(("`report`, cached, 5,000 sessions", "sessions-5000", ["report"]))
    for what, name, words in trials:
        trial = timed(bench, [bench.tokwatch, *words], name)
        trial()
        print_row(what, *bench.medians(trial))
    print_row(
        "`show`, first run, 1,000 subagents",
        *bench.medians(timed(bench, [bench.tokwatch, "show"], "session-1000", cached=False)),
    )
