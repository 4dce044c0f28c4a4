"""The Python client: `Pool.map` beside `th batch`, and one call on a warm pool beside bubblewrap."""

import subprocess
import sys
from pathlib import Path

from measure import Bench, bubblewrap, compare, runner

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "cli/python"))
import th_sandbox  # noqa: E402


def run(bench: Bench) -> None:
    count = bench.count(2000)
    job = th_sandbox.Job(["/bin/true"])
    lines = bench.scratch / "jobs.jsonl"
    lines.write_bytes(job.line() * count)

    def mapped() -> None:
        with th_sandbox.Pool(2, th=bench.th) as pool:
            for result in pool.map([job] * count):
                result.check_returncode()

    batch = runner([bench.th, "batch", "--quiet", "--fail-on-nonzero", "-j2", str(lines)])
    compare(f"{count} jobs of /bin/true, two at a time", 7, {"Pool.map": mapped, "th batch": batch})

    baseline = bubblewrap("/bin/true")
    with th_sandbox.Pool(2, th=bench.th) as pool:
        calls = {
            "Pool.run, warm": lambda: pool.run(job.args, check=True),
            "run, with no pool": lambda: th_sandbox.run(job.args, check=True, th=bench.th),
            "subprocess.run of bwrap": lambda: subprocess.run(baseline, check=True, capture_output=True),
        }
        compare("One call from Python, /bin/true, 20 ms apart", bench.count(300), calls, pause=0.02)
