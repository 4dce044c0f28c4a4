"""`th_sandbox.ray` on a real cluster, in a network namespace that has only loopback."""

import json
import sys
from pathlib import Path

import pytest
from harness import CHECKOUT, User, ok

RAY_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray then binds to loopback, and does not look for an outside address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Setting the process's title would overwrite its variables in /proc.
    "SPT_NOENV": "1",
    "RAY_health_check_period_ms": "1000",
    # For a busy machine.
    "RAY_raylet_start_wait_time_s": "200",
    "RAY_agent_register_timeout_ms": "200000",
    "PYTHONPATH": str(CHECKOUT / "cli/python"),
}


@pytest.mark.parametrize("count", [400, pytest.param(10_000, marks=pytest.mark.long)])
def test_every_job_gets_one_verified_result_although_workers_are_lost(root: User, count: int) -> None:
    # The end of process 1 ends all of Ray.
    isolated = ("unshare", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc")
    driver = (sys.executable, Path(__file__).with_name("ray_cluster.py"), str(count), root.outside)
    ok(root.call(*isolated, *driver, env=RAY_VARIABLES | {"RAY_TMPDIR": str(root.outside)}))
    report = json.loads((root.outside / "report.json").read_text())
    assert report.pop("ids") == list(range(count))
    print(report)
    assert report["right"] == report["verified"] == count
    assert len(report["signers"]) == 2
    assert report["refusal"] == ["Refused", "a"]
    assert report["mostAhead"] < 100
    assert report["unroutable"] == 0, "Ray tried an address besides loopback"
    for node in ("head", "second"):
        ok(root.th("verify", env={"TH_STATE_DIR": str(root.outside / node)}))
