"""Which folders are one project."""

import os
import unicodedata

import pytest

from tokwatch.core.live.choice import Target
from tokwatch.core.words import DAY, SECOND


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
