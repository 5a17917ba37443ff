"""Installs tokwatch into a scratch environment, and measures it from outside, beside its peers. Prints a table."""

import argparse
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

from bench import MAKERS, Bench
from commands import measure_history, measure_hooks, measure_others, measure_report
from live import measure_beside_others, measure_keys, measure_monitor

PROJECT = Path(__file__).parents[2]
PARTS = {
    "monitor": measure_monitor,
    "beside": measure_beside_others,
    "report": measure_report,
    "hooks": measure_hooks,
    "history": measure_history,
    "keys": measure_keys,
    "others": measure_others,
}


def install(scratch, python):
    """As a user has it: from a wheel, with its byte code compiled."""
    for words in (
        ["build", "--out-dir", scratch / "dist", PROJECT],
        ["venv", scratch / "venv", *(["--python", python] if python else [])],
    ):
        subprocess.run(["uv", "--quiet", *words], check=True)
    wheel = next((scratch / "dist").glob("*.whl"))
    subprocess.run(
        ["uv", "--quiet", "pip", "install", "--compile-bytecode", "--python", scratch / "venv", wheel], check=True
    )
    return scratch / "venv" / "bin"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--agents-tree", default=shutil.which("agents-tree"), help="its command")
    parser.add_argument("--ccusage", default=shutil.which("ccusage"), help="its native binary")
    parser.add_argument("--python", help="the Python to install into")
    parser.add_argument("--seed", type=int, default=random.randrange(10_000))
    parser.add_argument("--runs", type=int, default=5)
    about = f"keep the data here; any of {', '.join(MAKERS)} that is already there is used, and appended to"
    about += ". A config folder there named `real` is measured too."
    parser.add_argument("--data", type=Path, help=about)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="tokwatch-bench-") as folder:
        bench = Bench(arguments, Path(folder), install(Path(folder), arguments.python))
        print(f"Seed {arguments.seed}\n\n| What | tokwatch | Beside | Ratio |\n|---|---|---|---|")
        for part in arguments.only:
            PARTS[part](bench)


if __name__ == "__main__":
    main()
