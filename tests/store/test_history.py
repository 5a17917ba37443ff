"""The figures outlast the transcripts, and nothing else does."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import takewhile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import FIXTURES, START, World, counts, recording
from support.history import a_plan, calls, delete, figures, worked
from tokwatch.core.archive.archive import Archive
from tokwatch.core.archive.selection import Selection
from tokwatch.core.costs.prices import Prices
from tokwatch.core.places import cache_folder
from tokwatch.core.report.findings import findings_of
from tokwatch.core.settings import Thresholds
from tokwatch.core.store import database
from tokwatch.core.store.history.file import FORMAT, History, home_key
from tokwatch.core.words import DAY, iso_time
from tokwatch.tui.documents.report import report_document

CASES = sorted(path.parent.name for path in FIXTURES.glob("recordings/*/projects"))  # Claude Code's


@given(st.sampled_from(CASES), st.randoms(use_true_random=True))
def test_with_history_equals_without_whatever_is_deleted(tmp_path_factory, case, random):
    folder = tmp_path_factory.mktemp("history")
    world = World(folder / "claude")
    recording(case, world.claude_dir)

    def report(history):
        archive = Archive(world.sources(), None, history, START + 100 * DAY)
        return figures(report_document(findings_of(archive, Selection(), Prices(), Thresholds()), None, []))

    expected = report(None)
    assert report(History(str(folder))) == expected
    for transcript in sorted(world.claude_dir.glob("projects/*/*.jsonl")):
        if random.random() < 0.7 and not transcript.name.startswith("agent-"):
            transcript.unlink()
            shutil.rmtree(transcript.with_suffix(""), ignore_errors=True)
            for flat_agent in transcript.parent.glob("agent-*"):
                flat_agent.unlink()
    assert report(History(str(folder))) == expected


def test_no_words_outlive_their_transcript_and_forget_leaves_a_fresh_report(world, cli, config, scratch_home):
    gone = a_plan(world)
    world.work(world.session("/work/other", live=False))
    cli("show", gone.session)
    before = cli.json("report")
    delete(gone)
    after = cli.json("report")
    assert (after["from_history"]["calls"], figures(after)) == (64, figures(before))
    assert "is from history" in cli("report")
    ours = [path for path in scratch_home.rglob("*") if path.is_file() and world.claude_dir not in path.parents]
    assert [path.name for path in ours if b"zebra" in path.read_bytes().lower()] == []
    size = os.path.getsize(History().path)
    assert "nothing was forgotten" in cli.error("forget", stdin=b"n\n")
    assert "Forgot 65 calls of 2 sessions" in cli("forget", "--yes")
    assert os.path.getsize(History().path) <= size
    forgotten = cli.json("report")
    config("history = false")
    assert forgotten == cli.json("report")


def test_forget_by_date_and_by_project(world, cli):
    for cwd in ("/work/shop", "/work/other"):
        controller = world.session(cwd, live=False)
        world.now = START
        for _ in range(3):
            world.work(controller)
            world.now += 2 * DAY
        cli("report")
        delete(controller)
    cli("forget", "--until", "2026-12-18", "--project", "shop", "--yes")
    groups = cli.json("report", "--by", "project")["groups"]
    assert {group["label"]: group["totals"]["calls"] for group in groups} == {"other": 3, "shop": 2}


def test_with_history_off_none_is_kept(world, cli, config):
    config("history = false")
    a_plan(world)
    cli("report")
    assert not os.path.exists(History().path)


def test_it_is_kept_for_each_config_folder_and_logs_never_enter_it(world, cli, tmp_path):
    gone = a_plan(world)
    cli("report")
    cli("show", FIXTURES / "stream.jsonl")
    delete(gone)
    assert "no Claude Code calls" in cli.error("report", "--claude-dir", tmp_path)
    assert cli.json("report")["session_count"] == 1


@pytest.mark.parametrize("fault, said", [("damaged", "old file is kept"), ("newer", "newer tokwatch")])
def test_a_damaged_or_newer_file_is_kept_and_stops_nothing(world, cli, fault, said):
    a_plan(world)
    expected, path = cli.json("report")["totals"], Path(History().path)
    if fault == "damaged":
        path.write_bytes(b"not a database" * 500)
    else:
        with closing(sqlite3.connect(path)) as newer:
            newer.execute("PRAGMA user_version = 99")
    content, report = path.read_bytes(), cli.json("report")
    assert (report["totals"], said in report["history_problems"][0]) == (expected, True)
    assert content in [file.read_bytes() for file in path.parent.iterdir() if file.is_file()]
    path.write_bytes(content)
    shutil.rmtree(world.claude_dir / "projects")
    assert said in cli.error("report")


def damage_every_record():
    with closing(sqlite3.connect(History().path)) as kept, kept:
        kept.execute("UPDATE streams SET figures = zeroblob(9)")
    shutil.rmtree(cache_folder())


def test_a_damaged_record_is_stored_again_from_its_transcript(world, cli):
    controller = a_plan(world)
    expected = cli.json("report")["totals"]
    damage_every_record()
    cli("report")
    delete(controller)
    report = cli.json("report")
    assert (report["totals"], report["history_problems"]) == (expected, [])


def test_a_damaged_record_can_be_forgotten(world, cli):
    gone = a_plan(world)
    cli("report")
    delete(gone)
    damage_every_record()
    world.work(world.session(live=False))
    assert "is damaged" in cli.json("report")["history_problems"][0]
    cli("forget", "--yes")
    assert cli.json("report")["history_problems"] == []


def test_forget_counts_the_copies_in_a_fork_once(world, cli):
    calls = recording("resume-fork", world.claude_dir)["totals"]["calls"]
    cli("report")
    assert f"Forgot {calls} calls" in cli("forget", "--yes")


@pytest.mark.parametrize("case", CASES)
def test_agents_keep_their_types_when_what_described_them_goes_first(world, cli, case):
    recording(case, world.claude_dir)
    world.now += 100 * DAY
    expected = cli.json("report", "--by", "type")["groups"]
    files = [path for path in world.claude_dir.glob("projects/**/*") if path.is_file()]
    agents = [path for path in files if path.match("agent-*.jsonl")]
    for some in (set(files) - set(agents), agents):
        for path in some:
            path.unlink()
        assert cli.json("report", "--by", "type")["groups"] == expected


def test_a_controller_without_calls_does_not_go_missing(world, cli):
    recording("parallel@2.0.77", world.claude_dir)
    world.now += 100 * DAY
    for path in world.claude_dir.glob("projects/*/*.jsonl"):
        if not path.name.startswith("agent-"):
            path.write_bytes(
                b"".join(takewhile(lambda line: b'"usage"' not in line, path.read_bytes().splitlines(True)))
            )
    expected = figures(cli.json("report"))
    shutil.rmtree(world.claude_dir / "projects")
    assert figures(cli.json("report")) == expected


@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="one core has no workers")
def test_workers_end_when_their_parent_is_killed():
    script = (
        "import os, time; from tokwatch.core.store.pool import run_batches\n"
        "for _ in run_batches(time.sleep, [0, 60], True): os._exit(9)"
    )
    # The output ends only when every process that holds it has.
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=50).returncode == 9


def test_a_full_disk_loses_nothing_and_the_next_report_tries_again(world, cli, monkeypatch):
    first = a_plan(world)
    cli("report")
    delete(first)
    later, connect = [a_plan(world) for _ in range(5)], sqlite3.connect

    def with_no_room(*args, **options):
        connection = connect(*args, **options)
        connection.execute("PRAGMA max_page_count = 1")  # it stays at its present size
        return connection

    with monkeypatch.context() as patch:
        patch.setattr(database.sqlite3, "connect", with_no_room)
        full = cli.json("report")
    assert (full["totals"]["calls"], "full" in full["history_problems"][0]) == (6 * 64, True)
    cli("report")
    for controller in later:
        delete(controller)
    assert cli.json("report")["totals"] == full["totals"]


def test_a_kill_in_the_middle_of_a_write_loses_nothing(world, cli):
    gone = a_plan(world)
    expected = cli.json("report")["totals"]
    delete(gone)
    script = (
        "import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1], isolation_level=None);"
        "db.execute('PRAGMA cache_size = 1'); db.execute('BEGIN');"
        "db.execute('UPDATE streams SET figures = zeroblob(500000)'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, History().path]).returncode == 9
    assert cli.json("report")["totals"] == expected


def test_reports_at_once_double_nothing(world, cli):
    plans = [a_plan(world) for _ in range(3)]
    command = [sys.executable, "-m", "tokwatch.tui", "report"]
    assert [process.wait() for process in [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(3)]] == [
        0
    ] * 3
    for controller in plans:
        delete(controller)
    shutil.rmtree(cache_folder())
    assert cli.json("report")["totals"]["calls"] == 3 * 64


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_file_of_each_format_opens_whole(world, cli, world_clock, number):
    """It holds the three recordings below."""
    os.makedirs(os.path.dirname(History().path))
    shutil.copy(FIXTURES / f"history-format-{number}.sqlite", History().path)
    with closing(sqlite3.connect(History().path)) as kept, kept:
        kept.execute("UPDATE streams SET home = ?", [home_key(*world.sources().homes[0])])
    world.now += 100 * DAY
    report = cli.json("report")
    truths = [recording(case, world.claude_dir)["totals"] for case in ("plan-over-clear", "resume-fork", "team-panes")]
    assert counts(report["totals"]) == {name: sum(truth[name] for truth in truths) for name in truths[0]}
    assert figures(report) == figures(cli.json("report"))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("case", ["nested", "parallel@2.0.77"])
def test_file_names_that_are_not_utf_8_are_counted_and_kept(world, cli, case):
    calls = recording(case, world.claude_dir)["totals"]["calls"]
    for path in [*world.claude_dir.glob("projects/**/*.jsonl"), *world.claude_dir.glob("projects/*")]:
        path.rename(path.with_stem(path.stem + os.fsdecode(b"\xff")))
    assert cli.json("report")["totals"]["calls"] == calls
    shutil.rmtree(world.claude_dir / "projects")
    assert cli.json("report")["totals"]["calls"] == calls


def test_forgetting_a_project_never_takes_another(world, cli):
    sessions = [worked(world, f"/work/{name}") for name in ("shop", "shop-api")]
    cli("report")
    for controller in sessions:
        delete(controller)
    cli("forget", "--project", "shop", "--yes")
    assert "no project matches" in cli.error("forget", "--project", "shop", "--yes")
    assert "is empty" in cli.error("forget", "--project", "", "--yes")
    assert calls(cli) == 3


@pytest.mark.parametrize("leaves_a_link", [True, False])
def test_history_is_found_after_the_config_folder_has_moved(world, cli, tmp_path, leaves_a_link):
    old, _ = worked(world, turns=7), worked(world)
    cli("report")
    delete(old)
    moved = world.claude_dir.rename(tmp_path / "moved")
    if leaves_a_link:
        try:
            world.claude_dir.symlink_to(moved, target_is_directory=True)
        except OSError:
            pytest.skip("links cannot be made here")
        assert calls(cli) == calls(cli, "--claude-dir", os.path.realpath(world.claude_dir)) == 10
    else:
        assert calls(cli, "--claude-dir", str(world.claude_dir), "--claude-dir", str(moved)) == 10


def test_a_removed_worktree_keeps_its_project_without_the_cache(world, cli, tmp_path):
    checkout, worktree = tmp_path / "shop", tmp_path / "fix-tax"
    worktree.mkdir()
    (worktree / ".git").write_text(f"gitdir: {checkout / '.git' / 'worktrees' / 'fix-tax'}\n")
    worked(world, str(worktree))
    cli("report")
    shutil.rmtree(worktree)
    shutil.rmtree(cache_folder())
    assert calls(cli, "--project", "shop") == 3


def test_a_project_that_was_idle_in_the_period_is_not_taken_for_another(world, cli):
    old = worked(world)
    os.utime(old.path, (world.now / 1000,) * 2)
    world.now += 20 * DAY
    worked(world, "/work/shop-api")
    assert "no calls in shop" in cli.error("report", "--project", "shop", "--since", iso_time(world.now - DAY))


def test_a_copied_project_folder_doubles_nothing(world, cli):
    recording("suggestions", world.claude_dir)
    before = cli.json("report")
    [project] = (world.claude_dir / "projects").iterdir()
    shutil.copytree(project, f"{project}-renamed")
    after = cli.json("report")
    assert before["unlogged"]["cache_read"] > 0
    assert (after["totals"], after["unlogged"]) == (before["totals"], before["unlogged"])
