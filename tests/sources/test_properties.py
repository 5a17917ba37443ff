"""What must hold for any input. `--hypothesis-profile fuzz` looks for longer."""

import csv
import io
import json
import os
import shutil
import tempfile
from itertools import pairwise
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from support import START, World, reply_line, settled
from support.strategies import HOSTILE, JSON, RECORDINGS, assert_all_text_is_inert, is_inert, places, write
from tokwatch.core.archive.archive import Archive
from tokwatch.core.archive.selection import Selection
from tokwatch.core.costs.prices import Prices
from tokwatch.core.live.choice import Target
from tokwatch.core.model.streams import Stream
from tokwatch.core.report.findings import findings_of
from tokwatch.core.settings import Thresholds
from tokwatch.core.sources.records import salvage_records
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.store import Store
from tokwatch.core.words import DAY
from tokwatch.tui.documents.report import report_document
from tokwatch.tui.documents.show import show_document

CASES = sorted(path.parent.name for path in RECORDINGS.glob("*/projects"))  # Claude Code's
FILES = {
    case: {
        path.relative_to(RECORDINGS / case): path.read_bytes()
        for path in sorted((RECORDINGS / case).glob("projects/**/*.*"))
    }
    for case in CASES
}
LINES = sorted(
    {
        line
        for files in FILES.values()
        for path, data in files.items()
        if path.suffix == ".jsonl"
        for line in data.splitlines(True)
    }
)
TRANSCRIPTS = [
    data.splitlines(True) for files in FILES.values() for path, data in files.items() if path.suffix == ".jsonl"
]


@given(st.sampled_from(CASES), st.randoms(use_true_random=True))
def test_live_equals_fresh_however_the_bytes_arrive(case, random):
    remaining = dict(FILES[case])
    session = random.choice(sorted(json.loads((RECORDINGS / case / "truth.json").read_text())["sessions"]))
    with tempfile.TemporaryDirectory() as folder:
        world = World(folder)
        world.now += 100 * DAY
        live = world.monitor(Target(session))
        while remaining:
            name = random.choice(list(remaining))
            cut = random.randint(1, len(remaining[name]) * 2 + 1)
            write(world.claude_dir / name, remaining[name][:cut])
            remaining[name] = remaining[name][cut:]
            if not remaining[name]:
                del remaining[name]
            if random.random() < 0.6:
                live.step({str(world.claude_dir / name)}, tick=random.random() < 0.3)
        world.now += DAY
        for _ in range(3):
            snapshot = settled(live)
        assert show_document(snapshot, world.sources()) == show_document(
            world.monitor(Target(session), patience=0).read_all(), world.sources()
        )


@st.composite
def mangled_transcripts(draw):
    transcript = list(draw(st.sampled_from(TRANSCRIPTS)))[:60]
    for _ in range(draw(st.integers(0, 6))):
        line = draw(st.sampled_from(LINES))
        cut = draw(st.integers(0, len(line)))
        piece = draw(st.sampled_from([line, line, line[:cut], line[cut:], b"\0" + line, line[:-1] + b"\r\n"]))
        transcript.insert(draw(st.integers(0, len(transcript))), piece)
    return b"".join(transcript) + b"\n"


@given(mangled_transcripts(), st.randoms(use_true_random=True))
def test_a_cut_at_any_byte_changes_no_figure_and_neither_does_a_read_without_detail(content, random):
    def figures(log):
        agents = {
            name: (agent.ids, agent.calls.rows, agent.unreadable) for name, agent in log.agents.items() if agent.ids
        }
        return agents, log.totals and log.totals[-1].by_model

    with tempfile.TemporaryDirectory() as folder:
        sources, path = World(folder).sources(), Path(folder, "s.jsonl")
        stream, in_pieces = Stream("claude", folder, str(path), "controller", "s"), Store(sources)
        cuts = sorted(random.randint(0, len(content)) for _ in range(4))
        for start, stop in pairwise([0, *cuts, len(content)]):
            write(path, content[start:stop])
            in_pieces.refresh([stream])
        at_once = Store(sources, detailed=False)
        at_once.refresh([stream])
        assert figures(in_pieces.logs[stream.id]) == figures(at_once.logs[stream.id])


@given(st.binary(max_size=60), st.sampled_from(LINES), st.integers(0, 300))
def test_a_whole_record_survives_whatever_comes_before_it_on_the_line(noise, other, cut):
    line = reply_line(sessionId="s")
    before = (
        (noise + other[: min(cut, len(other) - 3)])
        .replace(b"\n", b"")
        .lstrip(b"\xef\xbb\xbf/ \t\r\v\f\x1c\x1d\x1e\x1f")
    )
    assert json.loads(line) in salvage_records(b"x" + before + line, ("sessionId",))[0]


@given(st.sampled_from(TRANSCRIPTS), st.data())
def test_no_value_in_any_field_stops_a_session_from_showing(transcript, data):
    records = [json.loads(line) for line in transcript[:14]]
    for container, key in data.draw(st.lists(st.sampled_from(list(places(records))), max_size=8)):
        container[key] = data.draw(JSON | HOSTILE)
    with tempfile.TemporaryDirectory() as folder:
        world = World(folder)
        controller = world.session()
        agent = world.agent(controller)
        for writer in (controller, agent):
            write(Path(writer.path), "".join(json.dumps(record) + "\n" for record in records).encode(), "wb")
        assert_all_text_is_inert(world.sources(), world.snapshot(controller), 80)


@given(text=HOSTILE, width=st.integers(24, 150))
def test_transcript_text_stays_text(cli, text, width):
    with tempfile.TemporaryDirectory() as folder:
        world = World(folder)
        controller = world.session()
        agent = world.agent(controller)
        tool = {"type": "tool_use", "id": "t", "name": text, "input": {"command": text}}
        prompt = json.dumps({"type": "user", "cwd": text, "message": {"content": text}}).encode() + b"\n"
        title = json.dumps({"type": "ai-title", "aiTitle": text}).encode() + b"\n"
        write(Path(controller.path), prompt + title + reply_line("msg_1", text, [tool], effort=text), "wb")
        write(Path(agent.path), prompt + reply_line("msg_2", text, [tool], effort=text), "wb")
        write(
            Path(agent.path).with_suffix(".meta.json"),
            json.dumps({"description": text, "agentType": text}).encode(),
            "wb",
        )
        assert_all_text_is_inert(world.sources(), world.snapshot(controller, turns=1), width)
        for words in (["report"], ["report", "--by", "project"], ["report", "--json"], ["show", "--json"]):
            assert is_inert(cli(*words, "--claude-dir", folder).replace("\n", ""))
        for words in (["--csv"], ["--csv", "--by", "type"]):
            table = cli("report", *words, "--claude-dir", folder)
            for delimiter in ",;":
                cells = [cell for row in csv.reader(io.StringIO(table), delimiter=delimiter) for cell in row]
                assert all(is_inert(cell) and not cell.lstrip().startswith(("=", "+", "-", "@")) for cell in cells)


def report(claude_dir, cache):
    archive = Archive(World(claude_dir).sources(), cache, None, START + DAY)
    return report_document(findings_of(archive, Selection(), Prices(), Thresholds()), None, [])


@given(
    st.lists(st.sampled_from(["append", "truncate", "rewrite", "move", "copy", "delete", "corrupt cache"]), max_size=8),
    st.randoms(use_true_random=True),
)
def test_cached_equals_fresh_after_any_changes(changes, random):
    with tempfile.TemporaryDirectory() as folder:
        claude_dir, cache = Path(folder, "claude"), Cache(os.path.join(folder, "cache"))
        for name, content in (FILES[random.choice(CASES)] | FILES[random.choice(CASES)]).items():
            write(claude_dir / name, content)
        write(claude_dir / "projects/kept/kept.jsonl", reply_line())
        for change in [None, *changes]:
            paths = sorted(path for path in claude_dir.rglob("*.jsonl") if path.stem != "kept")
            path = random.choice(paths) if paths else claude_dir / "projects/new/new.jsonl"
            if not path.exists():
                write(path, b"")
            content = path.read_bytes()
            if change == "append":
                write(path, b"".join(random.choice(TRANSCRIPTS))[: random.randint(0, 5000)])
            elif change == "truncate":
                write(path, content[: random.randint(0, len(content))], "wb")
            elif change == "rewrite":
                write(path, content.replace(b'"output_tokens":', b'"output_tokens":1', 1), "wb")
            elif change == "move":
                shutil.move(path, random.choice(paths or [path]))
            elif change == "copy":
                write(
                    claude_dir / f"projects/other/copy-{random.random()}.jsonl",
                    content + reply_line(f"msg_{random.random()}"),
                )
            elif change == "delete":
                path.unlink()
            elif change == "corrupt cache" and Path(folder, "cache", "cache.sqlite").exists():
                with open(Path(folder, "cache", "cache.sqlite"), "r+b") as file:
                    file.seek(random.randint(0, os.fstat(file.fileno()).st_size))
                    file.write(random.randbytes(40))
            assert report(claude_dir, cache) == report(claude_dir, None)


@given(
    st.lists(
        st.sampled_from([b"\n", b"\r\n", b" ", b"}", b'{"type":', b"\0", b"reply", b"reply"]), min_size=2, max_size=6
    )
)
def test_cached_equals_fresh_when_a_last_line_without_a_newline_goes_on(pieces):
    with tempfile.TemporaryDirectory() as folder:
        claude_dir, cache = Path(folder, "claude"), Cache(os.path.join(folder, "cache"))
        write(claude_dir / "projects/p/s.jsonl", reply_line())
        for number, piece in enumerate([b"reply", *pieces]):
            record = reply_line(f"msg_0{number}", sessionId="s").strip()
            write(claude_dir / "projects/p/s.jsonl", record if piece == b"reply" else piece)
            assert report(claude_dir, cache) == report(claude_dir, None)
