"""What must hold for the records of every client. `--hypothesis-profile fuzz` looks for longer."""

import shutil
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import settled
from support.playback import CASES, RANDOMS, Played
from support.strategies import HOSTILE, JSON, assert_all_text_is_inert, is_inert
from tokwatch.core.archive.archive import NoCalls
from tokwatch.core.sources.codex import liveness as codex_liveness
from tokwatch.core.sources.known import Sources
from tokwatch.core.sources.opencode import liveness as opencode_liveness
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.history.file import History
from tokwatch.core.words import DAY, SECOND

NUMBERS = st.sampled_from([-1, 0, 0.5, 2**31, 2**40 - 1, 2**53, 2**63 - 1, -(2**63), 2**64, 1e18, 1e308, "7"])
TIMES = st.sampled_from(["0001-01-01T00:00:00Z", "1970-01-03T00:00:00Z", "2099-01-01", "9999-12-31T23:59:59-23:00"])
FEWER = settings(max_examples=settings().max_examples // 5)  # each example plays a whole recording


@pytest.fixture(autouse=True)
def no_client_runs(monkeypatch):
    monkeypatch.setattr(codex_liveness, "pids_named", lambda _: [])
    monkeypatch.setattr(opencode_liveness, "find_processes", lambda _: [])


@pytest.mark.parametrize("harness", CASES)
@FEWER
@given(random=RANDOMS)
def test_live_equals_fresh_wherever_the_writing_pauses(tmp_path_factory, harness, random):
    played = Played(harness, random, tmp_path_factory.mktemp("live"))
    live, share = played.monitor(patience=5 * SECOND), random.choice([0.1, 0.5, 1])
    for path in played.records.arrive(random):
        if random.random() < share:
            played.now += SECOND
            live.step({path}, tick=random.random() < 0.5)
    played.now += DAY
    for _ in range(3):
        snapshot = settled(live)
    assert played.shown(snapshot) == played.shown(played.monitor().read_all())


@pytest.mark.parametrize("harness", CASES)
@FEWER
@given(random=RANDOMS)
def test_cache_and_history_of_unfinished_sessions_change_no_final_figure(tmp_path_factory, harness, random):
    played = Played(harness, random, tmp_path_factory.mktemp("kept"))
    cache, state = Cache(str(played.scratch / "cache")), str(played.scratch / "state")
    for _ in played.records.arrive(random):
        if random.random() < (0.04 if harness == "opencode" else 0.3):
            with suppress(NoCalls):
                played.report(cache, History(state))
    expected = played.report()
    assert played.report(cache, History(state)) == expected
    played.records.delete()
    assert played.report(cache, History(state)) == expected


@pytest.mark.parametrize("harness", CASES)
@FEWER
@given(random=RANDOMS)
def test_a_profile_adds_up_and_is_the_same_after_earlier_runs(tmp_path_factory, cli, harness, random):
    played = Played(harness, random, tmp_path_factory.mktemp("profile"))
    words = "profile", played.session, *played.flags
    for _ in played.records.arrive(random):
        if random.random() < (0.02 if harness == "opencode" else 0.15):
            cli.run(*words)
    profile, totals = cli.json(*words), cli.json("show", played.session, *played.flags)["totals"]
    read = totals["input"] + totals["cache_write"] + totals["cache_read"]
    assert profile["tokens"] == sum(part["tokens"] for part in profile["parts"]) == read
    copy = shutil.copytree(played.folder, played.scratch / "unread")
    assert cli.json("profile", played.session, played.flags[0], copy) == profile


@pytest.mark.parametrize("harness", CASES)
@FEWER
@given(random=RANDOMS, values=st.lists(NUMBERS | TIMES | HOSTILE | JSON, min_size=2, max_size=8))
def test_no_damage_gives_a_traceback_or_reaches_the_terminal(tmp_path_factory, cli, harness, random, values):
    played = Played(harness, random, tmp_path_factory.mktemp("damage"))
    played.records.damage(random, values)
    list(played.records.arrive(random))
    for words in (
        ("show", played.session),
        ("show", played.session, "--json"),
        ("profile", played.session, *random.choice([(), ("--json",), ("--folded",), ("--markdown",)])),
        ("handover", played.session),
        ("report",),
        ("report", *random.choice([("--json",), ("--csv",), ("--by", "hour"), ("--by", "window"), ("--by", "week")])),
    ):
        status, out, err = cli.run(*words, *played.flags)
        assert is_inert((out + err).replace("\r\n", "").replace("\n", "")), words
        assert status == 0 or err.count("\n") == 1, words
    if cli.run("show", played.session, *played.flags)[0] == 0:
        assert_all_text_is_inert(Sources(played.homes), played.monitor().read_all(), 60)  # with each feed
