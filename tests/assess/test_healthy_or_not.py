"""Work that only looks stuck, failures that only look new, and how either is shown."""

import pytest
from msgspec.structs import replace

from support import settled
from tokwatch.core.assess.episodes import AlertAnnouncer
from tokwatch.core.model.snapshot import Alert
from tokwatch.core.secrets import masked
from tokwatch.core.sources.outputs import shows_failure
from tokwatch.core.words import MINUTE, SECOND
from tokwatch.tui.text.monitor.activity import activity_cell
from tokwatch.tui.text.monitor.alerts import alarming_rows, brief_alert

RED = "E   assert 101 == 100\nFAILED tests/test_tax.py::test_round - assert 101 == 100\n1 failed, 3 passed in 0.31s"


class Shell:
    """One subagent, and what is said about it."""

    def __init__(self, world):
        self.world, self.controller = world, world.session()
        self.agent = world.agent(self.controller, "Tax")

    def call(self, tool, given, output, is_error=False):
        self.world.now += SECOND
        block = {"tool_use_id": self.agent.call(tool, given), "type": "tool_result", "content": output}
        self.agent.record("user", message={"role": "user", "content": [block | {"is_error": is_error}]})

    def run(self, command, output="", status=0):
        self.call("Bash", {"command": command}, f"Exit code {status}\n{output}" if status else output, bool(status))

    def get_stuck(self, command="pytest -k tax", output=RED):
        for _ in range(5):
            self.world.work(self.agent)
            self.run(command, output, 1)

    @property
    def row(self):
        return self.world.view(self.controller).rows[self.agent.agent]

    @property
    def rules(self):
        return [alert.rule for alert in self.row.alerts if alert.level != "hint"]


@pytest.fixture
def shell(world):
    return Shell(world)


@pytest.mark.parametrize(
    "red, green, expected",
    [
        ("pytest -k tax", "pytest", []),
        ("uv run pytest tests/test_tax.py", "cd /shop && CI=1 .venv/bin/python -m pytest -q", []),
        ("cargo test rounds", "cargo test", []),
        ("npm run test", "npm run lint", ["stuck"]),
        ("uv run pytest", "uv run ruff check", ["stuck"]),
        ("python app.py", "python -c 'print(1)'", ["stuck"]),
    ],
)
def test_a_green_run_of_the_same_program_ends_it(shell, red, green, expected):
    shell.get_stuck(red)
    shell.run(green, "fine")
    assert shell.rules == expected


def test_a_new_prompt_ends_it_and_the_count_begins_again(shell):
    shell.agent = shell.controller
    shell.get_stuck()
    assert shell.world.view(shell.controller).controller.failing.count == 5
    shell.agent.record("user", message={"role": "user", "content": "Leave it. Update the README."})
    shell.run("pytest -k tax", RED, 1)
    assert shell.world.view(shell.controller).controller.failing.count == 1


def test_it_ends_when_the_agent_has_moved_on_and_returns_with_the_failure(shell):
    shell.get_stuck()
    shell.world.work(shell.agent, 12)
    assert shell.rules == ["stuck"]
    shell.world.work(shell.agent)
    assert shell.rules == []
    shell.run("pytest -k tax", RED, 1)
    assert shell.row.alerts[0].brief == "stuck ×6"


def lines(template, count):
    return "".join(template.format(n) + "\n" for n in range(count))


@pytest.mark.parametrize(
    "run",
    [
        lambda n: ("make lint", lines("a.py:{}:80: E501 line too long", 9 - n) + "make: *** [lint] Error 1", 2),
        lambda n: ("npm run fmt", lines("[warn] f{}.ts", 9 - n) + " ELIFECYCLE  Command failed.", 1),
        lambda n: ("go test ./...", lines("ok  \tshop/p{}\t0.01s", n) + "--- FAIL: TestDNS (0.00s)\nFAIL", 1),
        lambda n: ("pytest", f"E   AssertionError: took {900 - n * 100}ms\n1 failed in 1s", 1),
        lambda n: (f"pytest {['-q', '-v'][n % 2]}", RED.replace("1 failed", f"{9 - n} failed"), 1),
        lambda n: (f"cd packages/p{n} && npm run lint", 'npm error Missing script: "lint"', 1),
        lambda n: ("sleep 20 && gh pr checks 12", "build\tpending", 8),
        lambda n: ("grep -rn console.log src", "", 1),
        lambda n: ("pytest | grep FAILED", "", 1),
        lambda n: ("docker logs web | tail", "  File a.py\nKeyError: 'rate'", 0),
    ],
)
def test_progress_polling_and_an_answer_of_no_are_not_stuck(shell, run):
    for n in range(7):
        shell.world.work(shell.agent)
        shell.run(*run(n))
    assert shell.rules == []


def test_a_search_that_finds_nothing_has_not_failed(shell):
    shell.run("grep -c x a.py", "0", 1)
    shell.run("grep x gone.py", "grep: gone.py: No such file or directory", 2)
    shell.run("./check.sh", "", 1)
    assert [call.outcome for call in shell.row.recent[-3:]] == ["ok", "failed", "failed"]


@pytest.mark.parametrize(
    "runs",
    [
        lambda n: [(f"cd packages/p{n} && npm test", "5 passed")],
        lambda n: [(f"git mv m{n}.py new/", ""), ("pytest", "5 passed")],
        lambda n: [(f"npm install p{n}", "added 1"), ("npm test", "5 passed")],
        lambda n: [("tail -1 build.log", f"step {n}/40")],
        lambda n: [("sleep 20", ""), ("gh pr checks 12", "build\tpending", 8)],
    ],
)
def test_healthy_work_is_no_loop(shell, runs):
    for n in range(9):
        for run in runs(n):
            shell.run(*run)
    assert shell.rules == []


@pytest.mark.parametrize("page, expected", [("page {}", []), ("page", ["loop"])])
def test_a_call_whose_result_changes_is_no_repeat(shell, page, expected):
    for n in range(9):
        shell.call("mcp__playwright__browser_snapshot", {}, page.format(n))
    assert shell.rules == expected


def test_a_duration_is_no_new_result(shell):
    for n in range(8):
        shell.run("pytest", f".....\n5 passed in 0.{n}1s")
    assert shell.rules == ["loop"]


@pytest.mark.parametrize(
    "run",
    [
        lambda n: ("pytest 2>&1 | grep FAILED", "FAILED tests/test_tax.py::test_round - assert 101 == 100"),
        lambda n: ("pytest | head -30", "F..\n===== FAILURES =====\nE   assert 101 == 100"),
        lambda n: ("npx tsc --noEmit | head", f"src/a.ts({n},5): error TS2322: Type 'string' is no number."),
        lambda n: ("go build ./... | head", f"# shop/tax\ntax/tax.go:{n}:2: undefined: Round"),
        lambda n: ("make | head", f"tax.c:{n}:2: error: unknown type name 'cents'"),
        lambda n: ("python app.py 2>&1 | tail -2", f"  File \"app.py\", line {n}\nKeyError: 'rate'\n"),
        lambda n: ("pytest", RED.replace("101", f"<MagicMock id='1396684440979{n}6'>"), 1),
        lambda n: ("pytest", RED.replace("101", f"datetime.datetime(2027, 1, 2, 12, 6, 2{n}, 5226{n}0)"), 1),
        lambda n: (f"pytest {['-q', '-x', '-xvs', '-v'][n % 4]}", lines("flag {} failed", n % 4) + RED, 1),
        lambda n: (f"cd /shop/{'.' * (n % 2)} && pytest", RED, 1),
    ],
)
def test_the_same_failure_is_known_behind_a_pipe_and_through_noise(shell, run):
    for n in range(5):
        shell.world.work(shell.agent)
        shell.run(*run(n))
    assert shell.rules == ["stuck"]


@pytest.mark.parametrize(
    "output",
    ["  File a.py\nKeyError: 'rate'\nretried, and done", "a.go:12: a note", "a.c:1:2: warning: error is unused"],
)
def test_talk_of_an_error_is_not_red(output):
    assert not shows_failure(output)


@pytest.mark.parametrize(
    "command",
    [
        "PGPASSWORD=hunter2 psql -h prod",
        "psql postgres://admin:hunter2@db/prod",
        "mysql -phunter2 shop",
        "curl -u admin:hunter2 localhost",
        "deploy --pin hunter2",
    ],
)
def test_no_secret_is_in_a_notification(shell, command):
    monitor, episodes = shell.world.monitor(), AlertAnnouncer()
    episodes.take(settled(monitor).sessions)
    shell.get_stuck(command, "error: refused")
    [notice] = episodes.take(settled(monitor).sessions)
    assert "is stuck" in notice.message and "hunter2" not in repr((notice, shell.row.alerts))


def test_no_password_is_kept_of_a_command_or_its_error(shell):
    shell.run("alembic -x postgres://admin:hunter2@db up", "error: no postgres://admin:hunter2@db", 1)
    assert "alembic" in repr(shell.row.recent) and "hunter2" not in repr(shell.row.recent)
    assert "hunter" not in masked("x " * 88 + "postgres://admin:hunter2@db")


@pytest.mark.parametrize(
    "command, shown",
    [
        ("source .venv/bin/activate && PYTHONPATH=src python -m pytest", "python -m pytest"),
        ("export A='b c'; . ./env.sh && env CI=1 npm test", "npm test"),
        ("X=$(date +%s) make", "X=$(date +%s) make"),
        ("source .venv/bin/activate", "source .venv/bin/activate"),
        ("pytest " + "a/b.py " * 20, ("pytest " + "a/b.py " * 20)[:79] + "…"),
    ],
)
def test_a_command_is_shown_without_its_set_up(shell, command, shown):
    shell.get_stuck(command)
    assert shell.row.alerts[0].evidence == shown


def test_a_question_is_shown(shell):
    shell.agent.call("AskUserQuestion", {"questions": [{"question": "Postgres or SQLite?", "options": []}]})
    shell.world.now += MINUTE
    assert shell.row.alerts[0].message == "Tax needs your answer (1m): Postgres or SQLite?"
    assert activity_cell(shell.row, shell.world.now, 40)[0] == "asks: Postgres or SQLite? · 1m"


def test_a_guess_at_who_needs_permission_is_shown_as_one(shell, world):
    world.agent(shell.controller, "Tests").call("Bash", {"command": "pytest"})
    world.now += SECOND
    shell.agent.call("Bash", {"command": "make migrate"})
    world.register(shell.controller, "waiting", waitingFor="permission prompt")
    world.now += MINUTE
    assert shell.row.alerts[0].message == "Tax may need your permission (1m): Bash make migrate"
    assert activity_cell(shell.row, world.now, 40)[0] == "may need permission · 1m"


def test_an_agent_that_ended_stuck_says_so(shell):
    shell.get_stuck()
    shell.agent.finish(shell.controller)
    cells = [activity_cell(shell.row, shell.world.now, width)[0] for width in (40, 16, 10)]
    assert cells == ["done, stuck ×5: pytest -k tax", "done, stuck ×5", "stuck ×5"]


def test_stuck_leads_the_line_of_an_agent_that_also_uses_up_the_limit(shell):
    shell.get_stuck()
    session, row = shell.world.view(shell.controller), shell.row
    limit = Alert("limit", "warning", "", "The 5-hour limit is at 95%", "5h 95%", True, evidence="Tax")
    alerts = tuple(sorted((limit, *row.alerts), key=lambda alert: alert.rank))
    session = session._replace(rows={**session.rows, row.id: replace(row, alerts=alerts)})
    [(_, shown)] = alarming_rows((session,))
    assert brief_alert(shown, 38) == "Tax stuck ×5: pytest -k tax · 5h 95%"
