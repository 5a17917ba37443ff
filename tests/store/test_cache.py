import multiprocessing
import os
import shutil
import sqlite3
from array import array
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from support import COUNTS, PLAN, counts, recording
from tokwatch.core.archive import group_store, groups
from tokwatch.core.places import cache_folder
from tokwatch.core.sources import jsonl
from tokwatch.core.store import store
from tokwatch.core.words import wall_clock
from tokwatch.tui.commands import monitor


@pytest.fixture
def history(world):
    controller = world.session(live=False)
    for _ in range(3):
        world.agent(controller, turns=3, finish=True)
    return controller


def database():
    return Path(cache_folder(), "cache.sqlite")


def test_a_later_run_reads_only_new_bytes(world, cli, history, monkeypatch):
    world.now = wall_clock()
    world.work(history)
    cli("report")
    size, starts, lines = os.path.getsize(history.path), [], jsonl.Lines
    monkeypatch.setattr(jsonl, "Lines", lambda file, decoder, at: starts.append(at.offset) or lines(file, decoder, at))
    world.work(history)
    assert cli.json("report")["totals"]["calls"] == 14
    assert starts == [size]


@pytest.mark.skipif(os.name != "posix", reason="needs permission bits")
def test_it_is_private_and_holds_no_long_text(world, cli, history):
    history.say("Here is my secret.")
    history.result(history.call("Read", {"file_path": "a"}), 10, "another secret")
    cli("report")
    assert (database().stat().st_mode & 0o777, database().parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert b"secret" not in database().read_bytes()


@pytest.mark.parametrize("fault", ["garbage", "locked", "other schema", "folder in the way", "file in the way"])
def test_the_answer_is_the_same_whatever_is_wrong_with_it(cli, history, fault):
    expected = cli.json("report")
    holder = sqlite3.connect(database(), isolation_level=None)
    if fault == "garbage":
        database().write_bytes(b"no database" * 1000)
    elif fault == "locked":
        holder.execute("BEGIN EXCLUSIVE")
    elif fault == "other schema":
        holder.executescript("DROP TABLE entries; CREATE TABLE entries (x)")
    else:
        holder.close()
        database().unlink()
        if fault == "folder in the way":
            database().mkdir()
        else:
            database().parent.rmdir()
            database().parent.touch()
    assert [cli.json("report"), cli.json("report")] == [expected, expected]
    holder.close()


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize(
    "command", [["report", "--json", "--by", "session"], ["profile", "--folded", "--since", "2020"]]
)
def test_workers_give_the_same_answer(world, cli, monkeypatch, method, command):
    if method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"no {method} here")
    for case in ("resume-fork@2.1.272", "clear-compact", "parallel@2.0.77", "skills"):
        recording(case, world.claude_dir)
    expected = cli(*command)
    database().unlink()
    futures = []

    class Workers(ProcessPoolExecutor):
        def submit(self, *job):
            futures.append(super().submit(*job))
            return futures[-1]

    context = multiprocessing.get_context(method)
    monkeypatch.setattr("concurrent.futures.ProcessPoolExecutor", partial(Workers, mp_context=context))
    monkeypatch.setattr(group_store, "_BYTES_WORTH_A_POOL", 0)
    monkeypatch.setattr(group_store, "_split_into_jobs", lambda sessions: [[session] for session in sessions])
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    assert cli(*command) == expected
    assert len([future.result() for future in futures]) > 5


def test_totals_stay_true_as_forks_and_old_layouts_join_a_cached_history(world, cli):
    expected = dict.fromkeys(COUNTS, 0)
    for case in ("resume-fork", "resume-fork@2.1.272", "clear-compact", "fork-subagent", "parallel@2.0.77"):
        truth = recording(case, world.claude_dir)
        expected = {name: truth["totals"][name] + expected[name] for name in COUNTS}
        assert counts(cli.json("report")["totals"]) == expected


def test_an_unchanged_group_is_not_read_again(world, cli, history, monkeypatch):
    other = world.session("/work/other")
    world.work(other)
    cli("report")
    loaded, refresh = [], store.Store.refresh
    monkeypatch.setattr(
        store.Store, "refresh", lambda own, streams: loaded.extend(s.id for s in streams) or refresh(own, streams)
    )
    world.work(other)
    assert cli.json("report")["totals"]["calls"] == 14
    assert loaded == [other.path]


def test_a_kept_answer_does_not_outlive_its_prices_or_its_sessions_life(world, cli, config):
    controller = world.session()
    world.skill(controller, PLAN)
    world.agent(controller, "Implement Task 1", finish=True)
    world.work(controller)
    world.settle()
    before = cli.json("report")
    (world.claude_dir / "sessions" / f"{os.getpid()}.json").unlink()
    assert [report["after_plans"]["calls"] for report in (before, cli.json("report"))] == [0, 1]
    config('[prices."claude-opus-5-6"]\ninput = 0\noutput = 0\ncache_read = 0')
    assert cli.json("report")["totals"]["cost_usd"] == 0


@pytest.mark.parametrize("next_command", ["report", "report --project nowhere", "monitor"])
@pytest.mark.parametrize("first_command", ["report", "show"])
def test_a_deleted_transcript_leaves_the_files_bytes(world, cli, history, monkeypatch, first_command, next_command):
    def run_without_a_screen(watched, by_task):
        watched.read_all()
        watched.tidy_cache()

    calls = cli.json("report")["totals"]["calls"]
    private = world.session("/work/other", live=False)
    private.title("Zanzibar merger")
    world.skill(private, PLAN)
    for _ in range(8):
        world.agent(private, "Audit Quixote", turns=60, finish=True)
    if first_command == "report":
        cli("report")
        cli("report", "--by", "session")
    else:
        cli("show", private.session)
    before = database().read_bytes()
    assert b"Zanzibar" in before and b"Quixote" in before
    shutil.rmtree(Path(private.path).parent)
    if next_command == "monitor":
        monkeypatch.setattr(monitor, "has_terminal", lambda: True)
        monkeypatch.setattr(monitor, "run_app", run_without_a_screen)
        cli()
    else:
        cli.run(*next_command.split())
    after = database().read_bytes()
    assert (b"Zanzibar" in after, b"Quixote" in after, len(after) < len(before)) == (False, False, True)
    report = cli.json("report")
    assert report["totals"]["calls"] - report["from_history"]["calls"] == calls


def test_a_corrupt_name_changes_nothing(cli, history):
    expected = cli.json("report")
    with closing(sqlite3.connect(database())) as connection, connection:
        connection.execute("UPDATE entries SET name = x'ff00fe', streams = x'ff00fe' WHERE rowid = 1")
    assert cli.json("report") == expected


def test_groups_are_joined_through_any_chain_of_shared_ids():
    least, most = -(2**63), 2**63 - 1
    hashes = [[least, 5], [0, most], [least, -1], [7], [most], [-1, 2**62], []]
    assert sorted(groups.group_by_shared_ids([array("q", each).tobytes() for each in hashes])) == [
        [0, 2, 5],
        [1, 4],
        [3],
        [6],
    ]
