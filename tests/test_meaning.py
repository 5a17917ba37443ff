"""What the figures are taken to mean: limits, causes, plans, projects and names."""

import json
import os
import unicodedata

import pytest

from support import PLAN, append, recording, reply_line
from tokwatch.core.live.choice import Target
from tokwatch.core.words import DAY, HOUR, SECOND


def test_a_usage_limit_is_named_with_its_reset(world, world_clock, cli, time_zone):
    time_zone("UTC")
    recording("subscription", world.claude_dir)
    shown = cli.json("show")
    assert [agent["doing"] for agent in shown["agents"] if agent["state"] == "failed"] == [
        "5-hour limit, resets 09:37"
    ] * 2
    assert shown["advice"]["message"].startswith("5-hour limit reached, reset")


@pytest.mark.parametrize(
    "words, doing",
    [
        ("You've hit your session limit · resets 3pm (UTC)", "5-hour limit, resets 15:00"),
        ("5-hour limit reached ∙ resets 1:30am", "5-hour limit, resets 01:30"),
        ("You've hit your weekly limit · resets Dec 20 at 9am (UTC)", "weekly limit, resets Sun 09:00"),
        ("You've hit your weekly limit · resets Mon 12:00am", "weekly limit, resets Mon 00:00"),
        ("Weekly limit reached · resets Dec 20, 2026, 9am (UTC)", "weekly limit, resets Sun 09:00"),
        ("You\u2019ve hit your limit · resets 3pm (UTC)", "usage limit, resets 15:00"),
        ("Claude AI usage limit reached|1797516000", "usage limit, resets 14:00"),
        ("You've hit your limit · resets 3pm (Nowhere/Else)", "usage limit"),
        ("API Error: Rate limit reached", "API error"),
    ],
)
def test_older_clients_give_a_limit_only_in_words(world, time_zone, words, doing):
    time_zone("UTC")
    controller = world.session()
    append(
        controller, reply_line(model="<synthetic>", content=[{"type": "text", "text": words}], isApiErrorMessage=True)
    )
    assert world.view(controller).controller.doing == doing


def test_a_rebuild_has_its_logged_cause(world, cli):
    controller = world.session(context=50_000)
    world.work(controller)
    record = json.loads(reply_line(usage={"cache_creation_input_tokens": 51_000}, timestamp="2026-12-17T12:00:09Z"))
    record["message"]["diagnostics"] = {"cache_miss_reason": {"type": "tools_changed"}}
    controller.line(**record)
    assert (
        cli.json("show")["agents"][0]["rebuilds"][0]["cause"]
        == cli.json("report")["rebuilds"][0]["cause"]
        == "tools changed"
    )


def test_a_plan_resumed_after_clear_is_one_plan(world, cli, world_clock):
    first, _ = recording("plan-over-clear", world.claude_dir)["sessions"]
    world.now += 100 * DAY
    report = cli.json("report")
    [plan] = report["plans"]
    assert (plan["session_id"], plan["subagent_count"], plan["end_inferred"]) == (first, 3, True)
    assert report["after_plans"]["calls"] == 2  # the two replies after its last agent


@pytest.mark.parametrize(
    "second, ending, plans",
    [("./docs/plan.md", None, 1), ("docs/other.md", None, 2), ("docs/plan.md", "finishing-a-development-branch", 2)],
)
def test_only_the_same_unfinished_plan_file_goes_on(world, cli, second, ending, plans):
    controller = world.session(live=False)
    for file in ("/work/shop/docs/plan.md", second):
        controller.command(PLAN, file)
        world.agent(controller, "Implement Task 1", finish=True)
        if ending:
            world.skill(controller, ending)
        controller = controller.clear()
    assert len(cli.json("report")["plans"]) == plans


@pytest.mark.parametrize("clears", [False, True])
@pytest.mark.parametrize(
    "files, plans",
    [
        (["docs/plans/a.md", "a.md"], 1),
        (["A.md", "docs\\plans\\a.md", "./a.md"], 1),
        (["docs/plans/a.md", "b.md"], 2),
        (["plan.md", "specs/001/plan.md", "plan.md", "specs/002/plan.md"], 2),
    ],
)
def test_a_bare_file_name_is_the_same_plan_and_another_folder_is_not(world, cli, files, plans, clears):
    controller = world.session(live=False)
    for file in files:
        world.now += 1000
        controller.command(PLAN, file)
        world.agent(controller, "Implement Task 1", finish=True)
        if clears:
            controller = controller.clear()
    assert len(cli.json("report")["plans"]) == plans


@pytest.mark.parametrize(
    "name, then, title",
    [
        ("prune", [], "/prune roses"),
        ("prune", [("Prune each row in turn.", True)], "/prune roses"),
        ("model", [("<local-command-stdout>Set</local-command-stdout>", False), ("Go on.", True)], ""),
        ("model", [("Fix the cart", False)], "Fix the cart"),
        ("clear", [], ""),
    ],
)
def test_a_command_that_the_model_answers_is_the_title(world, cli, name, then, title):
    controller = world.stage.session("/work/shop")
    controller.say(f"<command-name>/{name}</command-name><command-args>roses</command-args>")
    for words, is_meta in then:
        controller.record("user", message={"content": words}, isMeta=is_meta)
    world.work(controller)
    assert (
        cli.json("show", controller.session)["title"] == world.sources().first.gist(controller.session).title == title
    )


def test_a_plan_with_no_dispatch_in_an_old_session_has_ended(world, cli):
    controller = world.session(live=False)
    world.skill(controller, PLAN)
    world.work(controller, 2)
    [plan] = cli.json("report")["plans"]
    assert (plan["end"], plan["end_inferred"], plan["controller"]["calls"]) == ("2026-12-17T12:00:03.001Z", True, 3)


def test_deleted_worktrees_belong_to_their_project(world, cli):
    own = ["code/repo", "code/repo/.worktrees/feat/x", "code/repo/.claude/worktrees/y", "code/repo.worktrees/z"]
    shared = [
        ".tool/worktrees/repo/x",
        ".codex/worktrees/7f3a/repo",
        ".claude-worktrees/repo/a",
        "code/worktrees/repo/b",
    ]
    others = ["code/other", ".tool/worktrees/third/a", ".tool/worktrees/third/b"]
    for folder in own + shared + others:
        world.work(world.session(f"/home/dev/{folder}", live=False))
    groups = cli.json("report", "--by", "project")["groups"]
    assert {group["label"]: group["totals"]["calls"] for group in groups} == {"repo": 8, "third": 2, "other": 1}
    assert cli.json("report", "--project", "repo")["totals"]["calls"] == 8


def test_a_git_worktree_gives_one_answer_however_it_is_named(world, cli, tmp_path, monkeypatch):
    main, worktree = (os.path.realpath(tmp_path / name) for name in ("shop", "feature"))
    os.makedirs(os.path.join(main, ".git"))
    os.makedirs(worktree)
    (tmp_path / "feature" / ".git").write_text(f"gitdir: {main}/.git/worktrees/feature\n")
    for folder in (main, worktree, "/elsewhere"):
        world.work(world.session(folder, live=False))
    monkeypatch.chdir(worktree)
    assert {
        cli.json("report", "--project", name)["totals"]["calls"] for name in (".", worktree, "feature", "shop")
    } == {2}
    assert cli.json("show", main)["cwd"] in (main, worktree)


@pytest.mark.parametrize(
    "logged, typed, other",
    [
        ("c:\\work\\shop", "C:\\Work\\shop", "c:\\work\\other"),
        ("/work/café", unicodedata.normalize("NFD", "/work/café"), "/work/cafè"),
        ("/work/shop-api", "/work/shop-api", "/work/shop/api"),
    ],
)
def test_two_spellings_of_a_folder_are_one_and_lookalikes_are_not(world, logged, typed, other):
    own = world.session(logged, live=False)
    for _ in range(60):
        world.now += SECOND
        world.session(other, live=False)
    world.now += DAY
    assert world.monitor(Target(folder=typed)).read_all().sessions[0].id == own.session


def test_an_old_transcript_with_a_fresh_file_time_has_ended(world):
    controller = world.session(live=False)
    world.work(controller)
    world.now += 245 * DAY
    world.settle()
    assert not world.view(controller).live
    assert world.monitor(Target(every_live=True)).read_all().sessions == ()


@pytest.mark.parametrize("template", ["You are a careful reviewer. " * 3, "Long template. " * 90])
def test_agents_whose_prompts_begin_alike_get_names_that_differ(world, template):
    controller = world.session()
    for file in ("cart.py", "tax.py", "tax.py"):
        world.now += SECOND
        controller.spawn("", f"{template}Check file {file}")
    names = [row.name for row in world.view(controller).rows.values() if row.role != "controller"]
    assert names == ["#1 … file cart.py", "#2 … file tax.py", "#3 … file tax.py"]


def test_without_caching_context_is_sent_again_at_the_input_price(world, cli):
    controller = world.session()
    nothing = {"cache_creation_input_tokens": 0, "cache_read_input_tokens": 0, "output_tokens": 0}
    for number, context in enumerate([30_000, 150_000, 170_000]):
        append(controller, reply_line(f"msg_{number}", usage={"input_tokens": context, **nothing}))
    assert "Re-reading context took 51.4%" in cli("report")  # 30k + 150k of 350k
    assert cli.json("show")["advice"]["break_even_turns"] == 6  # 60k × 11 ÷ 110k
    assert cli.json("report")["startup"] == {
        "median_tokens": 30_000,
        "paid_again": 0,
        "reread": 60_000,
        "cost_usd": 0.24,
    }


def loops(world, controller, agent):
    return [alert.brief for alert in world.view(controller).rows[agent.agent].alerts if alert.rule == "loop"]


@pytest.mark.parametrize("between, expected", [(None, ["loop ×8"]), ("Set-Content a.py 'fix {}'", [])])
def test_powershell_loops_as_bash_does(world, between, expected):
    controller = world.session()
    agent = world.agent(controller)
    for number in range(8):
        agent.result(agent.call("PowerShell", {"command": "pytest", "description": f"Try {number}"}), 10)
        if between:
            agent.result(agent.call("PowerShell", {"command": between.format(number)}), 10)
    assert loops(world, controller, agent) == expected


def test_a_loop_goes_on_over_clear(world):
    controller = world.session()
    agent = world.agent(controller)
    for number in range(9):
        if number == 6:
            controller = controller.clear()
            agent.carry_over(controller)
            world.register(controller)
        world.now += SECOND
        agent.result(agent.call("Bash", {"command": "ls"}), 10)
    assert loops(world, controller, agent) == ["loop ×9"]


def test_a_fork_agent_is_no_tiny_task(world):
    controller = world.session()
    agent = controller.spawn("Fork", context=100)
    agent.cached = 417_000
    agent.finish(controller)
    assert world.view(controller).rows[agent.agent].alerts == ()


def test_a_session_of_one_turn_has_no_overhead(world, cli):
    world.session().call()
    world.now += HOUR
    assert cli.json("show")["startup"] == {"paid_again": 0, "reread": 0, "cost_usd": 0}
    assert "Re-reading" not in cli("show")


@pytest.mark.parametrize(
    "folders, projects",
    [
        ("~/code/repo ~/code/repo-worktrees/x ~/code/repo_worktrees/y ~/code/repo/.wt/z", {"repo": 4}),
        ("~/code/my-repo-worktrees/x ~/code/other-worktrees/x", {"my-repo": 1, "other": 1}),
        ("~/code/repo ~/code/.worktrees/repo/x ~/code/git-worktrees/repo/y", {"repo": 3}),
        ("~/code ~/code/repo ~/code/worktrees/repo/x", {"code": 1, "repo": 2}),
        ("~/.config/nvim ~/.config/nvim/.worktrees/x ~/.config/nvim/.claude/worktrees/y", {"nvim": 3}),
        ("~/api ~/shop/.claude/worktrees/api ~/shop/.worktrees/api", {"api": 1, "shop": 2}),
        ("~/shop ~/shop/docs ~/shop/.worktrees/docs/x", {"shop": 2, "docs": 1}),
        ("~/.one/worktrees/repo/x ~/.two/worktrees/repo/y ~/conductor/workspaces/repo/z", {"repo": 3}),
        ("~/code/repo ~/Library/Caches/tool/worktrees/repo/x /data/dev/.tool/worktrees/repo/y", {"repo": 3}),
        ("/tmp/worktrees/one/x /tmp/worktrees/two/x", {"one": 1, "two": 1}),
        ("~/code/repo/.worktrees/x ~/.tool/worktrees/repo/y", {"repo": 2}),
        ("~/.tool ~/code/repo ~/.tool/worktrees/repo/x", {".tool": 1, "repo": 2}),
        ("~/code/git-worktree/src", {"src": 1}),
        (r"C:\dev\repo \\?\C:\dev\repo c:\dev\repo\.worktrees\x D:\worktrees\repo\y", {"repo": 4}),
    ],
)
def test_other_places_for_worktrees(world, cli, folders, projects):
    for folder in folders.replace("~", "/home/dev").split():
        world.work(world.session(folder, live=False))
    groups = cli.json("report", "--by", "project")["groups"]
    assert sorted((group["label"], group["totals"]["calls"]) for group in groups) == sorted(projects.items())
