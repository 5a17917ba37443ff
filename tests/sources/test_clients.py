"""Claude Code, OpenCode and Codex side by side, and calls that an undo deletes."""

import csv
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from support import FIXTURES, START, counts, folder_of_the_client, recording, settled
from tokwatch.core.detail.feed import FeedReader
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target
from tokwatch.core.live.monitor import Monitor
from tokwatch.core.live.overview import Overview
from tokwatch.core.model.calls import CONTEXT
from tokwatch.core.model.limits import FIVE_HOUR, Limit, Meter
from tokwatch.core.places import cache_folder
from tokwatch.core.settings import Settings
from tokwatch.core.sources.known import Sources, homes_for
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.store import Store
from tokwatch.core.words import HOUR, SECOND
from tokwatch.tui.app.acting import end_agent_question
from tokwatch.tui.text.kit.spans import plain
from tokwatch.tui.text.monitor.header import title_lines

OPENCODE, CODEX = "opencode-nested-resumed@1.19.5", "codex-parallel-subagents"


class OpenCode:
    def __init__(self, world):
        self.truth = recording(OPENCODE, world.claude_dir)
        self.session = next(iter(self.truth["sessions"]))
        self.path = folder_of_the_client(OPENCODE, world.claude_dir)[1] / "opencode.db"

    def run(self, statement, *values):
        with closing(sqlite3.connect(self.path)) as database, database:
            rows = database.execute(statement, values).fetchall()
            database.execute("UPDATE event_sequence SET seq = seq + 1")
        return rows

    def undo(self, place):
        """Deletes one of the controller's calls."""
        query = "SELECT id FROM message WHERE session_id = ? AND data ->> 'role' = 'assistant' ORDER BY time_created"
        [call] = self.run(query, self.session)[place]
        self.run("DELETE FROM part WHERE message_id = ?", call)
        self.run("DELETE FROM message WHERE id = ?", call)


@pytest.fixture
def opencode(world):
    return OpenCode(world)


@pytest.fixture
def all_three(world, opencode):
    controller = world.session(live=False)
    world.work(controller, 3)
    codex = next(iter(recording(CODEX, world.claude_dir)["sessions"]))
    return {"claude": controller.session, "opencode": opencode.session, "codex": codex}


def monitor_of(world, session, history=True):
    catalog = Catalog(Sources(homes_for({})))
    catalog.list_sessions()
    store = Store(catalog.sources, Cache(cache_folder()))
    return Monitor(catalog, Target(session), Settings(history=history), store, lambda: world.now)


def seen_by(command, world, cli, session, history=True):
    """The session's totals."""
    if command == "monitor":
        monitor = monitor_of(world, session, history)
        totals = settled(monitor).sessions[0].totals
        monitor.save()
        return {name: getattr(totals, name) for name in ("calls", "input", "cache_write", "cache_read", "output")}
    document = cli.json("show", session) if command == "show" else cli.json("report")
    return counts(document["totals"])


@pytest.mark.parametrize("kept_by", ["history", "cache"])
@pytest.mark.parametrize("first", ["monitor", "show", "report"])
@pytest.mark.parametrize("then", ["monitor", "show", "report"])
def test_undone_calls_stay_counted_until_they_are_forgotten(world, cli, config, opencode, first, then, kept_by):
    config(f"history = {'true' if kept_by == 'history' else 'false'}")

    def totals(command):
        return seen_by(command, world, cli, opencode.session, kept_by == "history")

    whole = totals(first)
    assert whole == counts(opencode.truth["totals"])
    opencode.undo(1)
    for command in (then, "report", "show", "monitor"):
        if kept_by == "history":
            shutil.rmtree(cache_folder())
        assert totals(command) == whole
    cli("forget", "--yes")
    assert totals(then)["calls"] == whole["calls"] - 1


def test_an_undone_call_keeps_its_place_and_never_sets_the_context(world, opencode):
    before = monitor_of(world, opencode.session).read_all().sessions[0].controller
    contexts = list(before.turns.column(CONTEXT))
    for place, turns in ((0, contexts), (-1, contexts[:-1])):
        opencode.undo(place)
        shutil.rmtree(cache_folder())
        after = monitor_of(world, opencode.session).read_all().sessions[0].controller
        assert (list(after.turns.column(CONTEXT)), after.context) == (turns, turns[-1])
        assert after.totals.tokens == before.totals.tokens


def test_the_feed_numbers_turns_as_before_the_undo(world, opencode):
    def last_turn():
        row = monitor_of(world, opencode.session).read_all().sessions[0].controller
        return FeedReader(homes_for({})).read(row)[-1].turn

    assert last_turn() == 5
    opencode.undo(1)
    assert last_turn() == 5


def test_a_running_monitor_stores_calls_and_heeds_forget(world, cli, opencode):
    monitor = monitor_of(world, opencode.session)
    calls = settled(monitor).sessions[0].totals.calls
    contexts = monitor.step().sessions[0].controller.turns.column(CONTEXT)
    opencode.undo(-1)
    shutil.rmtree(cache_folder())
    assert cli.json("report")["totals"]["calls"] == calls
    world.now += 10 * SECOND
    session = monitor.step().sessions[0]
    assert (session.totals.calls, session.controller.context) == (calls, contexts[-2])
    cli("forget", "--yes")
    monitor.save()
    assert cli.json("report")["totals"]["calls"] == calls - 1


def test_a_database_from_elsewhere_stays_out_of_history(cli, opencode, tmp_path):
    elsewhere = shutil.move(opencode.path, tmp_path / "opencode.db")
    assert cli.json("show", elsewhere)["harness"] == "opencode"
    assert "calls in" in cli.error("report")


def test_the_cache_keeps_sessions_that_exist_and_drops_a_deleted_ones_words(world, cli, opencode, all_three):
    opencode.run("UPDATE session SET title = 'Zanzibar merger' WHERE id = ?", opencode.session)
    cli("show", opencode.session)
    cache = Path(cache_folder(), "cache.sqlite")
    cli("report", "--harness", "claude")
    monitor_of(world, all_three["claude"]).tidy_cache()
    assert b"Zanzibar" in cache.read_bytes()
    cli("report")
    for table in ("part", "message", "session"):
        opencode.run(f"DELETE FROM {table}")
    monitor_of(world, all_three["claude"]).tidy_cache()
    assert b"Zanzibar" not in cache.read_bytes()


def test_the_report_says_which_client_only_among_several(cli, all_three):
    assert "By client:" in cli("report")
    assert cli.json("report")["by_harness"].keys() == all_three.keys()
    assert {g["harness"]: g["key"] for g in cli.json("report", "--by", "session")["groups"]} == all_three
    rows = list(csv.reader(cli("report", "--csv").splitlines()))
    assert {row[-1] for row in rows} == {"harness", *all_three}
    assert "client" not in cli("report", "--by", "session", "--harness", "claude").lower()
    assert cli("report", "--csv", "--harness", "claude").splitlines()[0].split(",") == rows[0][:-1]


def test_a_short_id_can_be_typed_back(cli, all_three):
    listed = Overview(Sources(homes_for({})), START).listed
    assert {entry.client: len(entry.short_id) for entry in listed} == {"claude": 8, "opencode": 13, "codex": 13}
    for entry in listed:
        assert entry.short_id in cli("report", "--by", "session")
        assert cli.json("show", entry.short_id)["harness"] == entry.client
        assert f"({entry.client})" in cli("show", entry.short_id).splitlines()[0]
    assert "(claude)" not in cli("show", "--harness", "claude")


@pytest.mark.parametrize("command", ["show", "show --all", "report", "report --by day", "report --csv", "handover"])
def test_a_damaged_database_is_one_line_and_the_others_still_show(cli, monkeypatch, opencode, all_three, command):
    monkeypatch.setenv("COLUMNS", "400")
    opencode.path.write_bytes(b"no database" * 1000)
    status, out, err = cli.run(*command.split())
    assert (status, (out + err).count("cannot read")) == (0, 1)


def test_errors_name_the_clients_own_flag(cli):
    for command in ("show", "report"):
        message = cli.error(command, "--harness", "codex")
        assert ("--codex-dir" in message, "--claude-dir" in message) == (True, False)


def test_the_guard_is_claude_codes(world, cli, opencode):
    status, note, error = cli.run("handover", opencode.session, "--arm")
    assert (status, bool(note), "The guard is Claude Code's" in error) == (1, True, True)
    session = monitor_of(world, opencode.session).read_all().sessions[0]
    question = end_agent_question(None, session, session.rows[session.order[-1]], "stop")
    assert session.traits.how_to_stop in question.text
    assert (question.act, question.prepare) == (None, None)


def test_each_clients_limit_is_named(world, all_three):
    snapshots = [monitor_of(world, all_three[name]).read_all() for name in ("claude", "codex")]
    sessions = [
        snapshot.sessions[0]._replace(meter=Meter((Limit(FIVE_HOUR, used, world.now + HOUR, world.now),)))
        for snapshot, used in zip(snapshots, (20, 70), strict=True)
    ]
    both = snapshots[0]._replace(sessions=tuple(sessions), every_live=True)
    wide, narrow = (
        plain(
            title_lines(
                both,
                width,
            )[-1]
        )
        for width in (100, 40)
    )
    assert ("codex 5h 70%" in wide, "claude 5h 20%" in wide, "codex 5h 70%" in narrow) == (True, True, True)


@pytest.mark.parametrize("harness", ["opencode", "codex"])
def test_a_monitor_notices_a_client_that_is_first_used_after_it_started(world, harness):
    sources = Sources(homes_for({}))
    sources.watch_for_new_clients()
    monitor = Monitor(Catalog(sources), Target(), Settings(), Store(sources), lambda: world.now)
    assert settled(monitor).sessions == ()
    recording(min(path.name for path in (FIXTURES / "recordings").glob(f"{harness}-*")), world.claude_dir)
    world.now += HOUR
    assert settled(monitor).sessions[0].traits.harness == harness
