"""OpenCode as a source: live rows, its processes, bad databases, and what is never read."""

import gc
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tracemalloc
from contextlib import closing

import pytest

from support import recording
from support.opencode import CHILD, NEXT, TOP, OpenCode
from tokwatch.core.detail.feed import FeedReader
from tokwatch.core.model.events import Compacted
from tokwatch.core.model.streams import Locator
from tokwatch.core.sources import processes
from tokwatch.core.sources.known import Sources
from tokwatch.core.sources.opencode import liveness
from tokwatch.core.sources.opencode.database import Database
from tokwatch.core.words import HOUR, SECOND


@pytest.fixture
def folder(scratch_home):
    return scratch_home / ".local" / "share" / "opencode"


@pytest.fixture(params=[1, 2])
def client(request, world, world_clock, folder, monkeypatch):
    client = OpenCode(world, folder, request.param)
    monkeypatch.setattr(liveness, "find_processes", lambda _: list(client.processes))
    monkeypatch.setattr(processes, "is_running", lambda pid, *_: any(each.pid == pid for each in client.processes))
    client.start()
    client.session(TOP)
    yield client
    client.database.close()


def states(view):
    return {name: (row.state, len(row.turns)) for name, row in view.rows.items()}


def delegate(client):
    client.step(TOP, "task", {"description": "Long job", "prompt": "Do it."}, finished=False)
    client.session(CHILD, TOP, "Long job (@general subagent)", "Do it.")


def test_an_agent_appears_live_lights_up_at_50_and_stops_with_its_client(client):
    monitor = client.monitor()
    assert states(client.view(monitor)) == {"controller": ("running", 0)}
    delegate(client)
    for turn in range(1, 51):
        client.step(CHILD, "read", {"path": f"{turn}.py"}, "text")
        row = client.view(monitor).rows[CHILD]
        assert (row.name, row.state, len(row.turns)) == ("Long job", "running", turn)
        assert ("turns" in [alert.rule for alert in row.alerts]) == (turn == 50)
    assert client.view(monitor).rows["controller"].doing == "waiting on 1"
    client.processes = []
    assert states(client.view(monitor)) == {"controller": ("stopped", 0), CHILD: ("stopped", 50)}


def test_a_row_that_is_rewritten_reads_the_same_as_a_finished_one(client):
    monitor, given = client.monitor(), {"filePath": "cart.py"}
    message = client.step(TOP, "edit", given, finished=False)
    assert "cart.py" in client.view(monitor).rows["controller"].doing
    client.step(TOP, "edit", given, "Edited.", message, finished=False)
    client.view(monitor)
    client.step(TOP, "edit", given, "Edited.", message)
    client.view(monitor)
    client.step(TOP, words="All done.")
    live, fresh = (client.view(each).rows["controller"] for each in (monitor, client.monitor()))
    for row in (live, fresh):
        assert (row.state, row.totals.calls, row.totals.output) == ("idle", 2, 30)
        assert dict(row.edits) == {"/work/shop/cart.py": 1}
        assert [(call.turn, call.end.outcome) for call in row.recent] == [(1, "ok")]


def test_the_feed_has_the_texts_and_the_row_has_the_to_dos(client):
    client.step(TOP, "todowrite", {"todos": [{"content": "Fix it", "status": "in_progress"}]}, "Noted.")
    client.step(TOP, "bash", {"command": "pytest | tail"}, "== 1 failed in 0.1s ==")
    client.step(TOP, words="All done.")
    row, reader = client.view(client.monitor()).rows["controller"], FeedReader(client.homes)
    feed = reader.read(row)
    ran = [item for item in feed if item.call][-1]
    assert (reader.text(row.prompt), reader.text(row.last_reply)) == ("Fix the cart.", "All done.")
    assert (ran.turn, ran.call.start.target, ran.call.end.outcome) == (2, "pytest", "failed")
    assert json.loads(reader.text(Locator(ran.stream, ran.at, ran.call.start.id))) == {"command": "pytest | tail"}
    assert reader.text(ran.result) == "== 1 failed in 0.1s =="
    assert [to_do.text for to_do in row.to_dos] == ["Fix it"]


def test_an_undone_turn_gives_no_context_while_the_next_call_runs(client):
    client.step(TOP)
    monitor = client.monitor()
    context = client.view(monitor).controller.context
    undone = [client.prompt(TOP, "And the tax."), client.step(TOP)]
    assert client.view(monitor).controller.context > context
    for number, _ in undone:  # the client deletes them only as it sends the next prompt
        table = "session_message" if client.is_v2 else "message"
        client.database.execute(f"DELETE FROM {table} WHERE id = ?", (f"msg_{number:020}",))
    client.prompt(TOP, "No, the discount.")
    client.step(TOP, finished=False)
    session = client.view(monitor)
    assert (session.controller.context, session.totals.calls) == (context, 2)


def test_a_running_monitor_keeps_the_calls_that_an_undo_deletes(client):
    monitor = client.monitor()
    client.step(TOP)
    client.view(monitor)
    client.database.execute(f"DELETE FROM {'session_message' if client.is_v2 else 'message'}")
    client.prompt(TOP, "Try again.")
    client.step(TOP)
    assert states(client.view(monitor)) == {"controller": ("idle", 2)}


def test_the_monitor_follows_new(client):
    monitor = client.monitor()
    client.step(TOP)
    assert client.view(monitor).id == TOP
    client.session(NEXT)
    assert client.view(monitor).id == NEXT


def test_an_old_session_is_not_live_because_the_client_is_open_again(client):
    delegate(client)
    client.world.now += HOUR
    client.start()
    view = client.view(client.monitor())
    assert (view.live, view.rows[CHILD].state) == (False, "stopped")


def test_a_client_of_another_database_does_not_keep_a_copy_running(client):
    client.start(files=["/elsewhere/opencode.db"])
    delegate(client)
    assert client.view(client.monitor()).rows[CHILD].state == "stopped"


def test_a_session_that_goes_on_with_no_process_in_sight_is_live(client):
    client.processes, monitor = [], client.monitor()
    assert not client.view(monitor).live
    client.step(TOP, "read", {"path": "cart.py"}, "text")
    assert client.view(monitor).live


def test_quiet_ticks_look_for_no_processes(client, monkeypatch):
    monitor = client.monitor()
    client.view(monitor)
    monkeypatch.setattr(liveness, "find_processes", lambda _: pytest.fail("looked at every process"))
    assert all(client.view(monitor).live for _ in range(30))


@pytest.mark.skipif(sys.platform != "linux", reason="the stand-in takes its name from a link")
def test_a_real_process_is_found_with_its_folder_and_files(tmp_path):
    (tmp_path / "opencode").symlink_to(shutil.which("cat"))
    with (tmp_path / "held").open("w") as held:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": held}
        with subprocess.Popen(["cat"], executable=tmp_path / "opencode", cwd=tmp_path, **pipes) as child:
            os.write(child.stdin.fileno(), b"up\n")
            child.stdout.readline()
            [found] = [each for each in processes.find_processes("opencode") if each.pid == child.pid]
            assert (found.cwd, found.is_alive, held.name in found.files) == (str(tmp_path), True, True)
    assert not found.is_alive


def test_an_enormous_prompt_row_is_not_loaded_whole(client):
    client.session(NEXT, prompt="")
    client.prompt(NEXT, "Look at this.", summary={"diffs": ["+" * 30_000_000]})
    tracemalloc.start()
    row = client.view(client.monitor()).rows["controller"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert FeedReader(client.homes).text(row.prompt) == "Look at this."
    assert peak < 10_000_000


def test_a_model_with_no_price_costs_what_the_client_logged(client, cli):
    data = {"modelID": "house", "model": {"id": "house"}, "tokens": {"input": 9}, "cost": 0.25}
    client.write(TOP, client.new(), "assistant", data)
    assert cli.json("report")["totals"]["cost_usd"] == 0.25


@pytest.mark.parametrize("data", ["", "{", "[]", '{"role": "assistant", "tokens": "x", "content": 3}', b"\xff", 7])
def test_a_damaged_row_costs_only_itself(client, cli, data):
    number, _ = client.step(TOP, "read", {}, "text")
    client.step(TOP)
    table = "session_message" if client.is_v2 else "message"
    client.database.execute(f"UPDATE {table} SET data = ? WHERE id = ?", (data, f"msg_{number:020}"))
    assert cli.json("show", TOP)["totals"]["calls"] == 1


def test_no_credentials_are_read_and_no_large_table_is_scanned(world, cli, folder, monkeypatch):
    truth = recording("opencode-upgrade@2.2.5", world.claude_dir)
    with closing(sqlite3.connect(folder / "opencode.db")) as database:
        for table in ("account", "control_account", "credential", "session_share", "event"):
            database.executescript(f"CREATE TABLE {table} (secret); INSERT INTO {table} VALUES ('hush')")
    for name in ("auth.json", "mcp-auth.json", "service.json"):
        (folder / name).write_text("hush")
    statements, opened, blobs, connect = set(), [], set(), sqlite3.connect

    class Traced(sqlite3.Connection):
        def blobopen(self, table, *more, **options):
            blobs.add(table)
            return super().blobopen(table, *more, **options)

    def traced(address, **options):
        if "opencode.db" not in str(address):
            return connect(address, **options)
        assert address.endswith("?mode=ro")
        connection = connect(address, factory=Traced, **options)
        connection.set_trace_callback(statements.add)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    sys.addaudithook(lambda event, about: event == "open" and str(folder) in str(about[0]) and opened.append(about))
    cli("report")
    for session in truth["sessions"]:
        cli("show", session)
    tables, plans = set(blobs), []
    with closing(connect(folder / "opencode.db")) as database:
        database.set_authorizer(lambda action, name, *_: (action == sqlite3.SQLITE_READ and tables.add(name)) or 0)
        for statement in statements:
            plans += [step for *_, step in database.execute(f"EXPLAIN QUERY PLAN {statement}")]
    assert tables == {"session", "message", "part", "session_v2", "session_message", "session_part", "event_sequence"}
    assert {step.replace("TABLE ", "").split()[1] for step in plans if step.startswith("SCAN")} == {
        "session",
        "session_v2",
    }
    assert opened == []
    with pytest.raises(OSError, match="prohibited"):
        Database(str(folder / "opencode.db")).rows("SELECT secret FROM credential")


@pytest.mark.parametrize("fault", ["locked", "damaged", "knows", "old JSON store"])
def test_a_bad_database_gives_one_line_and_other_clients_still_show(fault, world, cli, folder):
    truth = recording("parallel", world.claude_dir)
    (folder / "storage" / "session").mkdir(parents=True)
    with closing(sqlite3.connect(":memory:" if fault == "old JSON store" else folder / "opencode.db")) as database:
        database.executescript("CREATE TABLE session_v9 (id);" + ("BEGIN EXCLUSIVE" if fault == "locked" else ""))
        if fault == "damaged":
            (folder / "opencode.db").write_bytes(b"no database" * 500)
        for command in ("report", "show"):
            status, out, err = cli.run(command)
            assert (status, " ".join((out + err).split()).count(fault)) == (0, 1)
        assert cli.json("report")["totals"]["calls"] == truth["totals"]["calls"]


def test_the_database_is_found_wherever_the_client_keeps_it(world, cli, folder, monkeypatch):
    calls = recording("opencode-plain@2.2.5", world.claude_dir)["totals"]["calls"]

    def found(*words):
        totals = cli.json("report", *words)["totals"]
        gc.unfreeze()
        gc.collect()  # closes the database, as the command's exit would: Windows cannot rename an open file
        return totals["calls"]

    moved = folder.parent.rename(folder.parents[2] / "data #1 100%") / "opencode"
    channel = (moved / "opencode.db").rename(moved / "opencode-nightly.db")
    assert [found("--opencode-dir", place) for place in (moved, moved.parent, channel)] == [calls] * 3
    assert cli.json("show", channel)["totals"]["calls"] == calls
    monkeypatch.setenv("XDG_DATA_HOME", str(moved.parent))
    assert found() == calls
    own = channel.rename(moved / "own.sqlite")
    for name in (own.name, str(own)):
        monkeypatch.setenv("OPENCODE_DB", name)
        assert cli.json("show")["totals"]["calls"] == calls


def test_a_running_agent_of_2x_is_joined_to_its_dispatch_by_its_prompt(client):
    client.step(TOP, "subagent", {"agent": "explore", "prompt": "Look."}, finished=False)
    client.session(CHILD, TOP, prompt="You are a subagent spawned by another session.\nLook.")
    assert client.view(client.monitor()).rows[CHILD].agent_type == "explore"


@pytest.mark.parametrize(
    "version, provider, logged, write, fresh",
    [
        ("1.3.4", "anthropic", 1500, 0, 500),
        ("1.3.5", "amazon-bedrock", 1500, 0, 500),
        ("1.3.4", "gateway", 1203, 200, 3),
        ("1.2.27", "anthropic", 1203, 200, 3),  # begun by an older client
        ("1.3.4", "openai", 1500, 0, 1500),
        ("1.3.4", "anthropic", 3, 200, 3),  # resumed by a newer client
        ("1.3.6", "anthropic", 1500, 0, 1500),
    ],
)
def test_cached_tokens_that_the_client_logged_twice_count_once(client, cli, version, provider, logged, write, fresh):
    client.database.execute(f"UPDATE {client.table} SET version = ?", (version,))
    tokens = {"input": logged, "output": 50, "total": logged + 1050 + write, "cache": {"read": 1000, "write": write}}
    client.write(TOP, client.new(), "assistant", {"providerID": provider, "modelID": "m", "tokens": tokens})
    totals = cli.json("report")["totals"]
    assert (totals["input"], totals["cache_read"], totals["output"]) == (fresh, 1000, 50)


def test_the_latest_session_is_the_one_with_the_latest_message(client, cli):
    client.step(TOP)
    client.session(NEXT)
    client.step(NEXT)
    client.world.now += HOUR
    client.processes = []
    client.database.execute(f"UPDATE {client.table} SET time_updated = ? WHERE id = ?", (client.world.now, TOP))
    assert [cli.json("show", *words)["session_id"] for words in ([], [client.path])] == [NEXT, NEXT]


def test_a_message_of_several_steps_has_their_sum_and_the_last_ones_context(client):
    steps = [{"type": "step-finish", "tokens": {"input": size, "output": 10}} for size in (1000, 3000)]
    client.write(TOP, client.new(), "assistant", {"tokens": steps[-1]["tokens"]}, steps)
    row = client.view(client.monitor()).controller
    assert (row.totals.input, row.totals.output, row.context) == (4000, 20, 3000)


@pytest.mark.parametrize(
    "outcome, count", [({}, 1), ({"error": {"name": "APIError"}}, 0), ({"status": "failed"}, 0), ({"time": {}}, 0)]
)
def test_only_a_compaction_that_worked_counts(client, outcome, count):
    client.step(TOP)
    data = {"summary": True, "time": {"completed": client.world.now + SECOND}} | outcome
    client.write(TOP, client.new(), "compaction" if client.is_v2 else "assistant", data)
    source = Sources(client.homes).first
    [stream] = source.streams(TOP)
    assert sum(isinstance(event, Compacted) for event in source.read(stream, b"", "figures").events) == count


@pytest.mark.parametrize("given", [{"urls": ["https://a.test/x"]}, {"url": "https://a.test/x", "filePath": "x.md"}])
def test_a_fetch_is_named_by_its_address(client, given):
    client.step(TOP, "webfetch", given, "A page.")
    assert client.view(client.monitor()).controller.recent[-1].start.target == "https://a.test/x"
