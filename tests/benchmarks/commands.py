"""The commands that print and leave."""

import json
import statistics

from bench import print_row
from live import LiveSession


def timed(bench, command, name, **options):
    return lambda: bench.run(command, name, **options)[0]


def measure_report(bench):
    ccusage, sizes = bench.arguments.ccusage, {"month": "one month", "ten-months": "ten months"}
    if bench.has_real_sessions:
        sizes["real"] = "real sessions"
    for name, size in sizes.items():
        own, peer = [bench.tokwatch, "report"], [ccusage, "claude", "daily", "--json", "--offline"]
        if ccusage and name != "real":  # on real sessions, the two count forks and old clients differently
            ours, theirs = bench.json(name, "report")["totals"], json.loads(bench.run(peer, name)[1])["totals"]
            assert ours["cache_read"] == theirs["cacheReadTokens"], "the two programs did not read the same calls"
        trials = {}
        if name != "real":
            profile = [bench.tokwatch, "profile", "--since", "1y"]
            print_row(f"`profile`, first run, peak memory, {size}", bench.peak_memory(profile, name), unit="MB")
            trials["`profile`, first run"] = timed(bench, profile, name, cached=False)
            trials["`profile`, cached"] = timed(bench, profile, name)
        if name == "ten-months":
            trials["`report --since 7d`, first run"] = timed(bench, [*own, "--since", "7d"], name, cached=False)
        trials["`report`, first run"] = timed(bench, own, name, cached=False)
        trials["`report`, cached"] = timed(bench, own, name)
        if name == "ten-months":
            trials["`report --by day`, not asked before"] = timed(bench, [*own, "--by", "day"], name)
        other, *times = bench.medians(timed(bench, peer, name) if ccusage else None, *trials.values())
        for what, seconds in zip(trials, times, strict=True):
            print_row(f"{what}, {size}", seconds, other, "ccusage")


def measure_history(bench):
    """The transcripts are put aside once history has them."""
    report, projects = [bench.tokwatch, "report"], bench.folder("three-years") / "projects"
    calls = bench.json("three-years", "report")["totals"]["calls"]
    aside = projects.rename(projects.with_name("aside"))
    try:
        print_row(
            f"`report` from three years of history, {calls:,} calls, first", timed(bench, report, "three-years")()
        )
        print_row("The same, cached", *bench.medians(timed(bench, report, "three-years")))
        assert bench.json("three-years", "report")["from_history"]["calls"] == calls
    finally:
        aside.rename(projects)


def measure_hooks(bench):
    session = LiveSession(bench, "session-100")
    request = {"session_id": session.id, "transcript_path": str(session.transcript), "hook_event_name": "PreToolUse"}

    subagent = {"agent_id": session.agent["id"], "tool_name": "Bash"}

    def after_a_call(*words, **fields):
        trial = timed(bench, [bench.tokwatch, *words], session.name, stdin=json.dumps(request | fields).encode())
        return lambda: session.append() or trial()

    trials = {
        "`hook`, for a subagent past the line": after_a_call("hook", "--turns", "5", "--repeat", "1", **subagent),
        "`hook`, at the end of a turn": after_a_call("hook", "--brake", "on", hook_event_name="Stop"),
        "`hook`, before a tool of the controller": after_a_call("hook", "--brake", "on", tool_name="Bash"),
        "`statusline` after a new call, 100 subagents": after_a_call("statusline"),
        "`statusline` with nothing changed": timed(
            bench, [bench.tokwatch, "statusline"], session.name, stdin=json.dumps(request).encode()
        ),
    }
    for what, trial in trials.items():
        bare, own = bench.medians(timed(bench, [bench.python, "-c", ""], session.name), trial, runs=25)
        print_row(what, own, bare, "bare Python")
    _measure_brake(bench, after_a_call("hook", "--brake", "on", "--turns", "9000", **subagent), session.name)


def _measure_brake(bench, healthy_call, name):
    pairs = [(bench.run([bench.python, "-c", ""], name)[0], healthy_call()) for _ in range(100)]
    for average in (statistics.median, statistics.mean):
        bare, own = map(average, zip(*pairs, strict=True))
        print_row(f"`hook` with the brake on, over 100 calls, {average.__name__}", own, bare, "bare Python")
    large = LiveSession(bench, "session-1000")
    request = {"session_id": large.id, "transcript_path": str(large.transcript), "hook_event_name": "PreToolUse"}
    stdin = json.dumps(request | {"agent_id": large.agent["id"], "tool_name": "Bash"}).encode()
    trial = timed(bench, [bench.tokwatch, "hook", "--brake", "on"], large.name, stdin=stdin, cached=False)
    print_row("`hook` with the brake on, 1,000 subagents, nothing cached", *bench.medians(trial))


def measure_others(bench):
    sessions = [plan["session_id"] for plan in bench.json("month", "report")["plans"][-2:]]
    trials = [("`--help`", "month", ["--help"]), ("`compare`, 74 and 98 subagents", "month", ["compare", *sessions])]
    for name, size in (
        ("session-100", "100 subagents"),
        ("session-1000", "1,000 subagents"),
        ("sessions-5000", "5,000 sessions"),
    ):
        trials.append((f"`show`, cached, {size}", name, ["show"]))
    trials.append(("`handover`, cached, 1,000 subagents", "session-1000", ["handover"]))
    for by in ("window", "session", "model"):
        trials.append((f"`report --by {by}`, ten months", "ten-months", ["report", "--by", by]))
    trials.append(("`report --csv`, one month", "month", ["report", "--csv"]))
    trials.append(("`report --csv`, ten months", "ten-months", ["report", "--csv"]))
    trials.append(("`report`, cached, 5,000 sessions", "sessions-5000", ["report"]))
    for what, name, words in trials:
        trial = timed(bench, [bench.tokwatch, *words], name)
        trial()
        print_row(what, *bench.medians(trial, runs=3))
    for name in ("month", "ten-months", "real") if bench.has_real_sessions else ("month", "ten-months"):
        as_install_does = [["report", "--runaways", "--since", "30d"]] if name == "ten-months" else []
        for words in (["report", "--runaways"], *as_install_does):
            trials = [timed(bench, [bench.tokwatch, *words], name, cached=cached) for cached in (False, True)]
            first, cached = bench.medians(*trials, runs=3)
            print_row(f"`{' '.join(words)}`, first run, {name}", first, cached, "cached")
    print_row(
        "`show`, first run, 1,000 subagents",
        *bench.medians(timed(bench, [bench.tokwatch, "show"], "session-1000", cached=False)),
    )
