"""Times `th` beside bubblewrap or the bare tool. Each `bench_*` module has a `run(bench)`."""

import argparse
import importlib
import os
import subprocess
import tempfile
from pathlib import Path

from measure import Bench


def main() -> None:
    here = Path(__file__).resolve().parent
    names = sorted(module.stem.removeprefix("bench_") for module in here.glob("bench_*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(names)}")
    parser.add_argument("--th", type=Path, default=here.parents[1] / "target/release/th")
    parser.add_argument("--scale", type=float, default=1, help="multiply every count, as by 0.1")
    args = parser.parse_args()
    th = str(args.th.resolve())

    for name in args.names or names:
        with tempfile.TemporaryDirectory(prefix="th-bench-", dir="/var/tmp") as folder:
            os.environ["TH_STATE_DIR"] = f"{folder}/state"
            subprocess.run(["git", "init", "-q", f"{folder}/ws"], check=True, cwd=folder)
            os.chdir(f"{folder}/ws")
            importlib.import_module(f"bench_{name}").run(Bench(th, Path(folder), args.scale))


main()
