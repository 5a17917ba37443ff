"""What the output of each test runner says: whether it failed, on what, and whether that failure is new."""

import pytest

from tokwatch.core.sources.commands import bare_command, only_prints
from tokwatch.core.sources.outputs import failure_and_key, shows_failure

# `got` is part of the failure. `n` and `temp` differ from run to run.
RUNS = {
    "jest": """FAIL src/tax.test.js ({n}.2 s)
  ✓ shows an error for no amount ({n} ms)
  ✕ rounds ({n} ms)

  ● tax › rounds

    expect(received).toBe(expected) // Object.is equality

    Expected: 100
    Received: {got}

    > {n}2 |   expect(tax(1)).toBe(100);
      at Object.toBe (src/tax.test.js:{n}2:18)

Tests:       1 failed, 3 passed, 4 total
Time:        {n}.31 s, estimated 2 s""",
    "jest diff": """FAIL src/tax.test.js
  ● tax › rounds
    expect(received).toEqual(expected) // deep equality
    - Expected  - 1
    + Received  + 1
      Object {{
    -   "cents": 100,
    +   "cents": {got},
      }}
Tests:       1 failed, 3 passed, 4 total""",
    "vitest": """ \u276f src/tax.test.ts (4 tests | 1 failed) {n}ms
   × tax > rounds {n}ms
⎯⎯⎯⎯⎯⎯⎯ Failed Tests 1 ⎯⎯⎯⎯⎯⎯⎯
 FAIL  src/tax.test.ts > tax > rounds
AssertionError: expected {got} to be 100 // Object.is equality
 \u276f src/tax.test.ts:{n}:20
     {n}|   const expected = 100
 Test Files  1 failed (1)
      Tests  1 failed | 3 passed (4)
   Start at  10:0{n}:11
   Duration  {n}12ms (transform 2{n}ms, setup 0ms)""",
    "go": """--- FAIL: TestRound (0.0{n}s)
    tax_test.go:1{n}: Round(1.005) = {got}, want 100
FAIL
FAIL\texample.com/tax\t0.00{n}s
ok  \texample.com/errors\t(cached)
FAIL""",
    "go panic": """--- FAIL: TestRound (0.00s)
panic: runtime error: index out of range [{got}] with length 3 [recovered]
goroutine {n} [running]:
testing.tRunner.func1.2({{0x5{n}2f40, 0xc0000{n}a018}})
\t/usr/local/go/src/runtime/panic.go:770 +0x1{n}2
FAIL\texample.com/tax\t0.00{n}s""",
    "go build": """# example.com/tax [example.com/tax.test]
./tax.go:{n}:2: undefined: round{got}
FAIL\texample.com/tax [build failed]""",
    "cargo": """   Compiling thiserror v1.0.{n}
    Finished `test` profile [unoptimized + debuginfo] target(s) in 0.{n}s
test tests::error_is_shown ... ok
test tests::rounds ... FAILED
failures:
thread 'tests::rounds' (4{n}123) panicked at src/lib.rs:{n}:9:
assertion `left == right` failed
  left: {got}
 right: 100
test result: FAILED. 3 passed; 1 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.0{n}s
error: test failed, to rerun pass `--lib`""",
    "cargo's last line": "error: test failed, to rerun pass `--test tax{got}`",
    "nextest": """        FAIL [   0.00{n}s] tax tests::rounds_{got}
     Summary [   0.0{n}1s] 4 tests run: 3 passed, 1 failed, 0 skipped
error: test run failed""",
    "pester": """Describing Tax
  [+] shows an error {n}ms (2ms|1ms)
  [-] rounds {n}ms (1{n}ms|1ms)
   Expected 100, but got {got}.
   at <ScriptBlock>, C:\\shop\\Tax.Tests.ps1:{n}
Tests completed in {n}45ms
Tests Passed: 3, Failed: 1, Skipped: 0, Inconclusive: 0, NotRun: 0""".replace("\n", "\r\n"),
    "node": """not ok 1 - rounds
  duration_ms: {n}.31
  error: 'got {got}'
(node:4{n}12) Warning: an error was not handled
# fail 1""",
    "a temporary folder": "Error: no row {got} in C:\\Users\\me\\AppData\\Local\\Temp\\{temp}\\a.db\n1 failed in 1s",
    "a temporary file": "Error: no row {got} in build/out.{temp}.tmp\n1 failed in 1s",
    "a project's temporary folder": "Error: no row {got} in .tmp/{temp}/a.db\n1 failed in 1s",
    "a free port": "Error: status {got} from http://127.0.0.1:4{n}123/tax\n1 failed in 1s",
}


def output(runner, n=1, got=101):
    return RUNS[runner].format(n=n, got=got, temp=f"{'qwertyuiop'[n]}X{n}kfz")


@pytest.mark.parametrize("runner", RUNS)
def test_a_red_run_is_seen_behind_a_pipe(runner):
    assert shows_failure(output(runner))


@pytest.mark.parametrize("runner", RUNS)
def test_what_differs_in_every_run_makes_no_new_failure(runner):
    assert len({failure_and_key(output(runner, n=n))[1] for n in range(1, 9)}) == 1


@pytest.mark.parametrize("runner", RUNS)
def test_another_value_is_a_new_failure(runner):
    assert len({failure_and_key(output(runner, got=got))[1] for got in range(101, 109)}) == 8


@pytest.mark.parametrize(
    "runner, telling",
    [
        ("jest", "expect(received).toBe(expected) // Object.is equality"),
        ("vitest", "AssertionError: expected 101 to be 100 // Object.is equality"),
        ("go", "tax_test.go:11: Round(1.005) = 101, want 100"),
        ("go panic", "panic: runtime error: index out of range [101] with length 3 [recovered]"),
        ("go build", "./tax.go:1:2: undefined: round101"),
        ("cargo", "assertion `left == right` failed"),
        ("pester", "Expected 100, but got 101."),
    ],
)
def test_the_telling_line_is_never_a_test_that_passed(runner, telling):
    assert failure_and_key(output(runner))[0] == telling


@pytest.mark.parametrize(
    "green",
    [
        "Tests Passed: 4, Failed: 0, Skipped: 0",
        "test result: ok. 4 passed; 0 failed; 0 ignored",
        "     Summary [   0.01s] 4 tests run: 4 passed, 0 skipped\nno error",
    ],
)
def test_a_green_run_is_not_red(green):
    assert not shows_failure(green)


@pytest.mark.parametrize(
    "command, shows",
    [
        ("cat test.log; wc -l test.log", True),
        ("grep 'a; pytest' test.log && pwd", True),
        ("echo '== tests ==' && npm test 2>&1 | tail -20", False),
        ("git stash; cargo test | tail", False),
        ("sed -i s/a/b/ tax.py && uv run pytest -q | tail", False),
    ],
)
def test_a_test_run_after_a_command_that_only_shows_is_still_a_test_run(command, shows):
    assert only_prints(bare_command(command)) == shows
