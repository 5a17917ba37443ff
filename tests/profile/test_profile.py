"""Every token of context is charged to what brought it in, and the parts add up."""

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import FIXTURES, compact, recording
from tokwatch.core.costs.prices import Prices
from tokwatch.core.detail.feed import FeedReader
from tokwatch.core.places import cache_folder
from tokwatch.core.profile.arrivals import ContextArrivals
from tokwatch.core.profile.charge import ContextPiece, ContextStack, session_profile
from tokwatch.core.profile.tree import ProfileSum, ProfileTally, pack_tally, sum_tallies
from tokwatch.core.sources import jsonl
from tokwatch.core.words import DAY, iso_time

EVER = ("--since", "2020-01-01")


def input_side(totals):
    return totals["input"] + totals["cache_write"] + totals["cache_read"]


def leaves(part, path=()):
    """Checks every level on the way."""
    if path and not part["parts"]:
        return {path: part["tokens"]}
    assert sum(each["tokens"] for each in part["parts"]) == part["tokens"]
    assert sum(each["cost_usd"] or 0 for each in part["parts"]) == pytest.approx(part["cost_usd"] or 0, abs=1e-6)
    return {k: v for each in part["parts"] for k, v in leaves(each, (*path, each["name"])).items()}


@pytest.fixture
def shop(world, world_clock):
    """Contexts of 24,000, 64,000, 64,500 and 65,000."""
    controller = world.session(live=False)
    tools = [{"name": "mcp__secretstock__count", "schema": "x" * 7998}]
    for attachment in (
        {"type": "instructions", "files": [{"path": "/work/shop/CLAUDE.md", "content": "x" * 40_000}]},
        {"type": "prompt_snapshot", "tools": tools},
    ):
        controller.record("attachment", attachment=attachment)
    controller.result(controller.call("Read", {"file_path": "/work/shop/secret.log"}), 40_000)
    for _ in range(2):
        world.now += DAY
        controller.result(controller.call("Bash", {"command": "cd /work && secret; ls | tail -3"}), 500)
    world.now += DAY
    controller.call()
    return controller


@pytest.mark.parametrize("case", sorted(path.name for path in (FIXTURES / "recordings").iterdir()))
def test_the_parts_of_every_recording_add_up(case, world, cli):
    truth = recording(case, world.claude_dir)
    first = cli.json("profile", *EVER)
    assert sum(leaves(first).values()) == input_side(truth["totals"])
    assert leaves(cli.json("profile", *EVER)) == leaves(first)
    for session, true in truth["sessions"].items():
        assert sum(leaves(cli.json("profile", session)).values()) == input_side(true["totals"])


def test_a_count_by_hand(shop, cli):
    found = leaves(cli.json("profile"))
    assert found["Read", "/work/shop/secret.log"] == 3 * (40_000 - 100)
    assert found["Bash", "secret; ls"] == (2 + 1) * 400
    assert found["start-up", "instruction files", "/work/shop/CLAUDE.md"] == pytest.approx(4 * 10_000, abs=4)
    assert found["start-up", "MCP servers", "secretstock"] == pytest.approx(4 * 2_000, abs=4)
    assert sum(found.values()) == 24_000 + 64_000 + 64_500 + 65_000


def test_a_write_is_charged_to_what_was_written(shop, world, cli):
    rates = Prices().rates_at(world.view(shop).controller.turns, 0)
    read = next(part for part in cli.json("profile")["parts"] if part["name"] == "Read")
    assert read["cost_usd"] == pytest.approx(39_900 * (rates.cache_write_1h + 2 * rates.cache_read))


def test_a_period_is_charged_for_what_came_in_before_it(shop, world, cli):
    found = leaves(cli.json("profile", "--since", iso_time(world.now - 1000)))
    assert (found["Read", "/work/shop/secret.log"], sum(found.values())) == (39_900, 65_000)


def test_a_compaction_keeps_start_up_and_adds_its_summary(shop, cli):
    compact(shop, 30_000)
    shop.call()
    found = leaves(cli.json("profile"))
    assert found["Read", "/work/shop/secret.log"] == 3 * 39_900
    assert found["model output", "compaction summaries"] == pytest.approx(6_000, abs=2)


@pytest.mark.parametrize("where", ["arguments", "thinking", "words"])
def test_a_reply_whose_count_is_a_placeholder_is_weighed_by_its_size(world, cli, where):
    controller, long = world.session(live=False), "x" * 60_000
    command, words = (long, "") if where == "arguments" else ("make", long)
    controller.result(controller.call("Bash", {"command": command}, output=8, words=words), 15_000)
    if where == "thinking":
        path = Path(controller.path)
        path.write_bytes(path.read_bytes().replace(b'"type":"text","text"', b'"type":"thinking","thinking"'))
    controller.call()
    parts = {part["name"]: part["tokens"] for part in cli.json("profile")["parts"]}
    assert parts["model output"] == pytest.approx(15_000, abs=20)


def test_a_result_that_comes_in_with_a_drop_keeps_its_size(world, cli):
    controller = world.session(live=False)
    controller.result(controller.call("Read", {"file_path": "old"}, output=0), 40_000)
    controller.result(controller.call("Read", {"file_path": "new"}, output=0), 39_000, "x" * 4 * 39_000)
    controller.cached -= 40_000
    controller.call()
    found = leaves(cli.json("profile"))
    assert (found["Read", "old"], found["Read", "new"]) == pytest.approx((40_000, 39_000), abs=20)


@pytest.mark.parametrize(
    "cwd, named",
    [
        ("/work/shop/.worktrees/cart", "/work/shop/a.py"),
        ("/work/shop-worktrees/cart", "/work/shop/a.py"),
        ("/work/shop/.worktrees/ann/cart", "/work/shop/.worktrees/ann/cart/a.py"),
    ],
)
def test_a_file_in_a_worktree_is_named_by_its_place_in_the_checkout_if_that_is_sure(world, cli, cwd, named):
    controller = world.session(cwd, live=False)
    controller.result(controller.call("Read", {"file_path": f"{cwd}/a.py"}), 1000)
    controller.call()
    assert ("Read", named) in leaves(cli.json("profile", controller.session))


@pytest.mark.parametrize("scope", [(), EVER])
def test_a_password_in_a_command_is_masked(world, cli, scope):
    controller = world.session(live=False)
    controller.result(controller.call("Bash", {"command": "PGPASSWORD=hunter2 psql"}), 1000)
    controller.call()
    assert ("Bash", "PGPASSWORD=[masked] psql") in leaves(cli.json("profile", *scope))


def test_a_tool_cannot_pass_for_one_of_our_own_parts(world, cli):
    controller = world.session(live=False)
    controller.result(controller.call("other", {"file_path": "/secret"}), 1000)
    controller.call()
    assert "secret" not in cli("profile", "--folded", "--anonymous")


def test_a_reminder_takes_no_more_than_its_text(shop, cli):
    shop.result(shop.call("ToolSearch", {"query": "stock"}), 5_100)
    shop.record("attachment", attachment={"type": "date", "text": "x" * 398})
    shop.call()
    found = leaves(cli.json("profile"))
    assert (found["other", "reminders", "date"], found["ToolSearch", "stock"]) == (100, 4_900)


def test_a_deleted_transcript_leaves_its_sum_and_no_name(shop, cli, scratch_home):
    whole = cli.json("profile", *EVER)["tokens"]
    os.remove(shop.path)
    assert leaves(cli.json("profile", *EVER)) == {("other", "sessions whose transcripts are gone"): whole}
    assert not [path for path in scratch_home.rglob("*") if path.is_file() and b"secret" in path.read_bytes()]


def test_folded_stacks_add_up(shop, cli):
    lines = cli("profile", "--folded").splitlines()
    assert "Bash;secret, ls 1200" in lines
    assert sum(int(line.rpartition(" ")[2]) for line in lines) == 217_500


@pytest.mark.parametrize("form", [(), ("--json",), ("--folded",), ("--markdown",)])
@pytest.mark.parametrize("scope", [(), ("--project", "shop")])
def test_anonymous_names_nothing(shop, cli, form, scope):
    assert "secret" in cli("profile", *form, *scope)
    text = cli("profile", "--anonymous", *form, *scope)
    assert not [word for word in ("secret", "shop", "/work", "Begin", shop.session[:8]) if word in text]


@pytest.mark.parametrize("width", [40, 80])
def test_the_tree_fits(shop, cli, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    lines = cli("profile").splitlines()
    assert max(map(len, lines)) <= width
    assert any("secret.log" in line and "120k" in line for line in lines)


def test_the_monitor_has_single_calls(shop, world):
    reader = FeedReader(world.sources().homes)
    tree = session_profile(world.view(shop), ["controller"], reader, Prices(), single_calls=True).tree
    command = next(part for part in tree.parts if part.name == "Bash").parts[0]
    assert [(call.origin.call.turn, call.tokens) for call in command.parts] == [(2, 800), (3, 400)]


def test_among_very_many_names_the_largest_are_exact_and_the_rest_are_folded():
    sizes = [100_000 // rank for rank in range(1, 1001)]

    def tallies():
        for family in range(30):
            once = {("Read", f"{family} {rank}"): ProfileSum(size) for rank, size in enumerate(sizes)}
            yield pack_tally(ProfileTally(once | {("Read", "small everywhere"): ProfileSum(4000, times=1)}))

    whole = sum_tallies(tallies)
    [read] = whole.profile().tree.parts
    first, *others, fold = read.parts
    assert len(whole.sums) <= 2100
    assert (first.name, first.tokens, first.times) == ("small everywhere", 120_000, 30)
    assert [part.tokens for part in others] == sorted(sizes * 30, reverse=True)[:199]
    assert fold.is_fold
    assert sum(part.tokens for part in read.parts) == read.tokens == 30 * (sum(sizes) + 4000)


@pytest.mark.parametrize("case", sorted(path.name for path in (FIXTURES / "recordings").iterdir()))
def test_a_reading_of_sizes_finds_what_a_whole_one_does(case, world):
    def steps(source, stream, detail):
        arrivals = ContextArrivals()
        arrivals.take(stream, source.read(stream, b"", detail).events)
        return arrivals.turns

    recording(case, world.claude_dir)
    for source in world.sources():
        for stream in source.all_streams():
            assert steps(source, stream, "sizes") == steps(source, stream, "all")


@given(st.lists(st.tuples(st.sampled_from(["push", "charge", "cut"]), st.integers(1, 30))))
def test_running_sums_equal_a_count_of_every_token(moves):
    context, sums, owners, counted = ContextStack(), [], [], [0] * len(moves)
    for index, (move, tokens) in enumerate(moves):
        sums.append(ProfileSum())
        if move == "push":
            context.push(ContextPiece((), tokens, sums[index]))
            owners += [index] * tokens
        elif move == "cut":
            context.cut_to(tokens)
            del owners[tokens:]
        else:
            context.charge(min(tokens, len(owners)), 1, 0)
            for owner in owners[:tokens]:
                counted[owner] += 1
    context.cut_to(0)
    assert [each.tokens for each in sums] == counted


@pytest.mark.parametrize("case", ["resume-fork", "clear-compact", "fork-subagent", "skills"])
def test_a_first_profile_reads_each_transcript_once_and_equals_two_readings(case, world, cli, monkeypatch):
    recording(case, world.claude_dir)
    read, lines = [], jsonl.Lines
    monkeypatch.setattr(jsonl, "Lines", lambda file, *rest: read.append(file.name) or lines(file, *rest))
    once = cli.json("profile", "--since", "2020-01-01")
    assert read and len(read) == len(set(read))
    figures = cli.json("report")
    shutil.rmtree(cache_folder())
    assert cli.json("report") == figures
    assert cli.json("profile", "--since", "2020-01-01") == once
