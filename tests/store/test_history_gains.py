"""A call that history has seen stays until the user forgets it."""

import csv
import io
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from msgspec.structs import replace

from support import FIXTURES, PLAN, START, counts, recording
from support.history import a_plan, calls, delete, figures, worked
from support.hooks import hook_input
from support.playback import CASES, RANDOMS, Played, Rollouts
from tokwatch.core.archive.archive import Archive, NoCalls
from tokwatch.core.archive.selection import Selection
from tokwatch.core.guard import arming
from tokwatch.core.model.events import Reading, Replied
from tokwatch.core.places import cache_folder
from tokwatch.core.sources.known import Sources
from tokwatch.core.sources.opencode.database import close_all
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.codec import encode
from tokwatch.core.store.history.file import History
from tokwatch.core.store.history.records import decode_figures
from tokwatch.core.words import DAY, HOUR, iso_time
from tokwatch.tui.commands import monitor

RECORDINGS = FIXTURES / "recordings"
PAGE = 4096


def calls_reported(home, cache, history):
    with suppress(NoCalls):
        found = Archive(Sources([home]), cache, history, START + 100 * DAY).calls_by_group(Selection())
        return sum(len(spent.calls) for _, selected in found for spent in selected.by_agent)
    return 0


def ids_on_disk(home):
    source = Sources([home]).first
    events = (event for stream in source.all_streams() for event in source.read(stream, b"", "figures").events)
    return {event.id for event in events if isinstance(event, Replied)}


def states_of_each_file(played, random):
    """What each file may hold: all of its content, or what it held at some earlier moment."""
    if isinstance(played.records, Rollouts):
        return {
            path: [content] * 2
            + [content[: random.randint(0, len(content))] for _ in range(3 * (path.suffix == ".jsonl"))]
            for path, content in played.records.files.items()
        }
    backups, scratch = [], played.scratch / "backup.db"
    for path in played.records.arrive(random):
        if random.random() < 0.1:
            with closing(sqlite3.connect(path)) as database:
                database.execute("VACUUM INTO ?", [str(scratch)])
            backups.append(scratch.read_bytes())
            scratch.unlink()
    return {played.records.path: [*backups, played.records.path.read_bytes()]}


@pytest.mark.parametrize("harness", CASES)
@settings(max_examples=settings().max_examples // 2)
@given(random=RANDOMS)
def test_the_last_report_has_every_call_that_any_saw_once(tmp_path_factory, harness, random):
    played = Played(harness, random, tmp_path_factory.mktemp("gains"))
    states, [home], seen = states_of_each_file(played, random), played.homes, set()
    cache, data = Cache(str(played.scratch / "cache")), str(played.scratch / "data")
    for _ in range(random.randint(2, 6)):
        for path in random.sample(list(states), random.randint(1, len(states))):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(random.choice(states[path]))
            if random.random() < 0.25:
                path.unlink()
        seen |= ids_on_disk(home)
        assert calls_reported(home, random.choice([cache, None]), History(data)) == len(seen)
        close_all()  # Windows deletes no open file
    shutil.rmtree(played.folder)
    assert calls_reported(home, cache, History(data)) == len(seen)


def test_a_backup_that_comes_back_and_gains_a_call_takes_none(world, cli):
    controller = worked(world, turns=5)
    backup = Path(controller.path).read_bytes()
    controller.command(PLAN, "docs/plan.md")
    world.agent(controller, "Implement Task 1: tax", turns=2, finish=True)
    world.work(controller, 42)
    before = cli.json("report")
    Path(controller.path).write_bytes(backup)
    os.utime(controller.path, ((START - 9 * DAY) / 1000,) * 2)
    assert figures(cli.json("report")) == figures(before)
    assert calls(cli, "--since", iso_time(START - DAY)) == before["totals"]["calls"] == 50
    world.work(controller)
    assert calls(cli) == 51
    delete(controller)
    after = cli.json("report")
    assert (after["totals"]["calls"], len(after["plans"])) == (51, 1)


def test_a_call_keeps_its_full_output_when_only_its_first_record_comes_back(world, cli):
    controller = worked(world)
    cli("report")
    path = Path(controller.path)
    path.write_bytes(path.read_bytes().replace(b'"output_tokens":100', b'"output_tokens":1'))
    assert cli.json("report")["totals"]["output"] == 300
    delete(controller)
    assert cli.json("report")["totals"]["output"] == 300


def test_a_controller_that_arrives_after_its_agent_is_kept(world, cli):
    controller = worked(world)
    world.agent(controller, turns=4)
    path = Path(controller.path)
    whole, expected = path.read_bytes(), 3 + 1 + 4
    path.write_bytes(whole.splitlines(True)[0])
    assert calls(cli) == 4
    path.write_bytes(whole)
    assert calls(cli) == expected
    delete(controller)
    assert calls(cli) == expected


def test_a_new_reading_of_the_same_file_corrects_a_record_of_the_first_release(world, cli):
    controller = worked(world)
    cli("report")

    def with_a_call_too_many(kept):
        old = replace(decode_figures(kept.figures), is_merged=False)
        [agent] = old.agents.values()
        agent.ids.append("a copy")
        agent.calls += agent.calls[: len(agent.calls) // 3]
        return kept._replace(figures=encode(old))

    History().rewrite(None, with_a_call_too_many)
    assert calls(cli) == 3
    delete(controller)
    assert calls(cli) == 3


@pytest.mark.parametrize("harness", ["codex", "opencode"])
def test_history_stays_when_a_clients_folder_is_removed(world, cli, scratch_home, harness):
    truth = recording(sorted(RECORDINGS.glob(f"{harness}-*"))[0].name, world.claude_dir)
    cli("report")
    close_all()
    shutil.rmtree(scratch_home / (".codex" if harness == "codex" else ".local/share/opencode"))
    assert counts(cli.json("report")["totals"]) == counts(truth["totals"])
    assert "no Claude Code calls" in cli.error("report", "--harness", "claude")


def test_a_period_finds_the_calls_of_a_file_whose_time_stood_still(world, cli, config, scratch_home):
    config("history = false")
    truth = recording(sorted(RECORDINGS.glob("codex-*"))[0].name, world.claude_dir)
    first = cli.json("report")["first_call"]
    shutil.rmtree(cache_folder())
    for path in scratch_home.glob(".codex/**/*.jsonl"):
        os.utime(path, ((START - 300 * DAY) / 1000,) * 2)
    assert calls(cli, "--since", first) == truth["totals"]["calls"]


def test_missing_transcripts_are_those_of_the_period(world, cli):
    controller = worked(world)
    for agents in (2, 1):
        for _ in range(agents):
            os.remove(world.agent(controller, finish=True).path)
        world.now += 5 * DAY
    middle = iso_time(START + 2 * DAY)
    periods = [(), ("--until", middle), ("--since", middle)]
    assert [cli.json("report", *period)["missing_transcripts"] for period in periods] == [3, 2, 1]


def test_whichever_page_is_zeroed_the_other_records_stay_and_every_report_says_so(world, cli):
    sessions = [worked(world, turns=90 if number == 0 else 10) for number in range(16)]
    cli("report")
    readings = [Reading(START + number, "five_hour", number / 2, START + HOUR) for number in range(300)]
    History().keep_readings("home", readings)
    for controller in sessions:
        delete(controller)
    path = Path(History().path)
    whole, noticed = path.read_bytes(), 0
    for start in range(0, len(whole), PAGE):
        shutil.rmtree(cache_folder())
        shutil.rmtree(path.parent)
        path.parent.mkdir()
        path.write_bytes(whole[:start] + bytes(PAGE) + whole[start + PAGE :])
        kept = History().readings("home")
        assert len(kept) >= 150
        assert set(kept) <= set(readings)
        first, later = cli.json("report"), cli.json("report")
        assert first["totals"]["calls"] == later["totals"]["calls"] >= 240 - 130
        if later["totals"]["calls"] < 240 or len(kept) < 300:
            assert "damaged" in first["history_problems"][0]
            assert "damaged" in later["history_problems"][0]
            noticed += 1
        if start == 0:
            assert (later["totals"]["calls"], len(kept)) == (240, 300)
    assert noticed


def test_the_note_of_damage_goes_with_the_damaged_file_and_stops_no_forget(world, cli):
    worked(world)
    cli("report")
    path = Path(History().path)
    path.write_bytes(bytes(PAGE) + path.read_bytes()[PAGE:])
    assert "Forgot 3 calls" in cli("forget", "--yes")
    assert len(cli.json("report")["history_problems"]) == 1
    next(path.parent.glob("*.damaged-*")).unlink()
    assert cli.json("report")["history_problems"] == []


@pytest.mark.parametrize("words", [("--project", "other"), ("--until", "2020-01-01"), ("--harness", "codex")])
def test_a_forget_that_matches_nothing_changes_nothing(world, cli, config, words):
    config("history = false")
    arming.arm(session := worked(world).session, "A note.")
    cli("report")
    assert "nothing to forget" in cli("forget", "--yes", *words)
    assert "nothing was forgotten" in cli.error("forget", stdin=b"n\n")
    assert (Cache(cache_folder()).exists(), arming.is_armed(session)) == (True, True)
    cli("forget", "--yes")
    assert (Cache(cache_folder()).exists(), arming.is_armed(session)) == (False, False)


def test_forgotten_calls_do_not_come_back_as_unlogged_spend(world, cli):
    recording("suggestions", world.claude_dir)
    before = cli.json("report")
    rows = list(csv.DictReader(io.StringIO(cli("report", "--csv"))))
    shutil.rmtree(world.claude_dir / "projects")
    cli("forget", "--until", rows[len(rows) // 2]["time"], "--yes")
    after = cli.json("report")
    assert 0 < after["totals"]["calls"] < before["totals"]["calls"]
    assert (after["unlogged"] or {"cache_read": 0})["cache_read"] <= before["unlogged"]["cache_read"]


@pytest.fixture
def sweeps(monkeypatch):
    """Lets sweeps start. Calling it waits for those that have started since the last call, and counts them."""
    started, popen = [], subprocess.Popen

    def start(command, **options):
        process = popen(command, **options)
        if "tokwatch.core.archive.sweep" in command:
            started.append(process)
        return process

    def finished():
        statuses = [process.wait() for process in started]
        started.clear()
        assert not any(statuses)
        return len(statuses)

    monkeypatch.delenv("TOKWATCH_NO_SWEEP")
    monkeypatch.setattr(subprocess, "Popen", start)
    yield finished
    finished()


def use(command, cli, controller, monkeypatch):
    if command == "monitor":
        monkeypatch.setattr(monitor, "has_terminal", lambda: True)
        monkeypatch.setattr(monitor, "run_app", lambda *_: None)
        cli(controller.session)
    elif command == "show":
        cli("show", controller.session)
    else:
        cli(command, stdin=hook_input(controller))


def age_the_stamps(home, seconds):
    for stamp in home.rglob("stored-*"):
        os.utime(stamp, (stamp.stat().st_mtime - seconds,) * 2)


@pytest.mark.parametrize("command", ["hook", "statusline", "monitor", "show"])
def test_any_regular_use_keeps_everything_with_one_sweep(world, cli, sweeps, monkeypatch, scratch_home, command):
    codex = recording(sorted(RECORDINGS.glob("codex-*"))[0].name, world.claude_dir)["totals"]["calls"]
    other, own = worked(world, "/work/other", 5), worked(world)
    for _ in range(2):
        use(command, cli, own, monkeypatch)
    assert sweeps() == 1
    delete(other)
    delete(own)
    shutil.rmtree(scratch_home / ".codex")
    assert calls(cli) == 8 + codex


def test_the_end_of_a_session_brings_the_next_sweep_forward(world, cli, sweeps, scratch_home):
    controller = worked(world)
    cli("hook", stdin=hook_input(controller))
    assert sweeps() == 1
    age_the_stamps(scratch_home, 120)
    cli("hook", stdin=hook_input(controller))
    assert sweeps() == 0
    cli("hook", stdin=hook_input(controller).replace(b"PreToolUse", b"SessionEnd"))
    assert sweeps() == 1


@pytest.mark.parametrize("worth_a_sweep, started", [(0, 1), (1 << 20, 0)])
def test_a_report_on_a_period_keeps_what_came_before(world, cli, sweeps, monkeypatch, worth_a_sweep, started):
    monkeypatch.setattr("tokwatch.core.archive.archive._BYTES_READ_QUICKLY", worth_a_sweep)
    old = worked(world, turns=7)
    world.settle()
    world.now += 20 * DAY
    os.utime(worked(world).path, (world.now / 1000,) * 2)
    assert calls(cli, "--since", iso_time(world.now - 7 * DAY)) == 3
    assert sweeps() == started
    delete(old)
    assert calls(cli) == 10


@pytest.mark.parametrize("history", ["true", "false"])
def test_the_status_line_alone_takes_a_deleted_prompt_out_of_the_cache(
    world, cli, config, sweeps, scratch_home, history
):
    def files_with_the_prompt():
        ours = (path for path in scratch_home.rglob("*") if path.is_file() and world.claude_dir not in path.parents)
        return [path.name for path in ours if b"zebra" in path.read_bytes().lower()]

    config(f"history = {history}")
    gone = a_plan(world)
    cli("statusline", stdin=hook_input(gone))
    sweeps()
    assert files_with_the_prompt() == ["cache.sqlite"]
    delete(gone)
    age_the_stamps(scratch_home, 3600)
    cli("statusline", stdin=hook_input(worked(world)))
    assert (sweeps(), files_with_the_prompt()) == (1, [])
    assert os.path.exists(History().path) == (history == "true")
