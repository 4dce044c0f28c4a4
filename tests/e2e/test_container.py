"""The container provider, in stock containers on the real Docker engine."""

import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from containers import Compose, Container, docker, new_network, running
from harness import ok, wait_until

LOOPBACK_ROUND_TRIP = """python3 -c 'import socket as s
server = s.create_server(("127.0.0.1", 0)); s.create_connection(server.getsockname()); print("connected")'"""


@pytest.fixture
def container(image: str) -> Iterator[Container]:
    with running(image) as made:
        yield made


def unenforced(receipt: dict[str, Any]) -> dict[str, str]:
    return dict(rule.split(": ", 1) for rule in receipt["boundary"]["unenforced"])


def assert_refuses(container: Container, cause: str) -> None:
    done = container.job("echo ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert cause in done.stderr
    assert container.receipt()["networkAccess"] == "unknown"
    status = container.call("th", "sandbox-status", "--json")
    assert (status.returncode, json.loads(status.stdout)["canAttestNetworkNone"]) == (1, False)


def test_a_container_with_no_network_attests(container: Container) -> None:
    assert container.call("unshare", "--user", "true").returncode, "this container allows namespaces"
    status = json.loads(container.sh("th sandbox-status --write --json"))["status"]
    assert (status["provider"], status["canAttestNetworkNone"]) == ("container", True)

    done = container.job("echo made > file; cat file")
    assert (ok(done), done.stderr) == ("made\n", "")
    receipt = container.receipt()
    assert (receipt["boundary"]["provider"], receipt["networkAccess"]) == ("container", "none")
    container.sh("th verify --require-sandbox")

    doctor = json.loads(container.sh("th doctor --json"))
    assert (doctor["provider"], doctor["steps"][0]["cause"]) == ("container", "container-profile")


def test_compose_leaves_the_finding_in_the_hosts_workspace(compose: Compose, mounted: Path) -> None:
    command = ["th", "code", "sandbox-status", "--write", "--json"]
    ok(compose("run", "--rm", "truth-harness", *command, workspace=mounted))
    [finding] = (mounted / ".truth-harness/findings").glob("*-sandbox-run.json")
    assert json.loads(finding.read_text())["measurement"]["provider"] == "container"
    # The key outlives the container.
    ok(compose("run", "--rm", "truth-harness", "th", "verify", "--require-sandbox", workspace=mounted))


def test_a_bridge_network_refuses_unless_the_claim_is_waived(image: str) -> None:
    with new_network() as network, running(image, network=network) as container:
        assert_refuses(container, "link eth0 is not loopback")
        ok(container.job("true", "--allow-degraded"))
        receipt = container.receipt()
        assert (receipt["boundary"]["provider"], receipt["networkAccess"]) == ("degraded", "unknown")
        assert "eth0" in unenforced(receipt)["loopback-only"]
        assert container.job("true", "--allow-degraded", "--share-loopback").returncode == 125


def test_it_refuses_without_the_variable(image: str) -> None:
    with running(image, "--env=TRUTH_HARNESS_CONTAINER=") as container:
        assert_refuses(container, "`--network none` and TRUTH_HARNESS_CONTAINER=1")


def test_it_refuses_without_a_runtime_marker(image: str) -> None:
    with running(image, "--cgroupns=private") as container:
        ok(docker("exec", "--user=0", container.name, "rm", "/.dockerenv"))
        assert_refuses(container, "no container runtime marker")


def test_attaching_a_network_ends_the_job(image: str) -> None:
    # Docker attaches nothing to a container of network `none`, so this one has left its only network.
    with new_network() as network, running(image, network=network) as container:
        ok(docker("network", "disconnect", network, container.name))
        job = container.start_job("echo up; sleep 60")
        ok(docker("network", "connect", network, container.name))
        assert job.wait(30) == 125
        receipt = container.receipt()
        assert receipt["networkAccess"] == "unknown"
        assert "the network changed" in receipt["execution"]["reason"]
        assert "sleep" not in container.commands()


def test_a_masked_proc_falls_back_at_that_late_step(image: str) -> None:
    with running(
        image, "--security-opt=seccomp=unconfined", "--security-opt=apparmor=unconfined"
    ) as container:
        container.sh("unshare --user true; th run -- true")
        assert container.receipt()["boundary"]["provider"] == "container"
        doctor = json.loads(container.sh("th doctor --json"))
        assert [step.get("cause") for step in doctor["steps"] if step["name"] == "proc"] == ["masked-proc"]


def test_the_job_reaches_nothing_that_it_was_not_granted(container: Container) -> None:
    container.sh("th key; echo secret | tee /tmp/outside /dev/shm/outside ~/outside")
    probes = [
        "cat /tmp/outside",
        "cat /dev/shm/outside",
        "cat /home/truth/outside",
        "cat /state/th/*.pem /state/th/ledger*",
        "ls /state/th",
        "touch /state/th/new",
        "cat /proc/$PPID/environ",
        "cat /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/environ",
        "ls /dev/pts",
        "prlimit --pid $(cut -d' ' -f4 /proc/$PPID/stat)",
        "ipcmk --queue",
        LOOPBACK_ROUND_TRIP,
        "python3 -c 'import socket as s; s.socket(s.AF_UNIX)'",
    ]
    script = "".join(f"{{ {probe}; }} > /dev/null 2>&1 && echo {n}\n" for n, probe in enumerate(probes))
    script = shlex.quote(script + "true")
    inside = container.sh(f"th run -- bash -c {script}")
    outside = container.sh(f"timeout 20 timeout 20 bash -c {script}")
    assert (inside, len(outside.split())) == ("", len(probes))


def test_home_and_tmpdir_are_private_and_removed(container: Container) -> None:
    container.sh(
        "mkdir -p ~/.rustup; echo tool > ~/.rustup/file; printf '[user]\nname = Ada\n' > ~/.gitconfig"
    )
    script = "cat ~/.rustup/file; grep -o Ada ~/.gitconfig; mktemp; mkdir -p ~/shut/in; chmod 0 ~/shut"
    tool, name, temporary = ok(container.job(script)).split()
    assert (tool, name) == ("tool", "Ada")
    assert temporary.startswith("/tmp/th-job-")
    assert container.sh("ls -A /tmp; ls ~") == ""
    semaphore = "python3 -c 'import multiprocessing as m; m.Lock()'"
    assert container.job(semaphore).returncode
    ok(container.job(f"{semaphore}; touch /tmp/shared", "--rw=/dev/shm", "--rw=/tmp"))


def test_flags_bring_back_semaphores_and_the_list_of_interfaces(container: Container) -> None:
    script = (
        "python3 -c 'import multiprocessing, socket; multiprocessing.Lock(); print(socket.if_nameindex())'"
    )
    assert container.job(script, "--rw=/dev/shm").returncode == 1
    assert "'lo'" in ok(container.job(script, "--rw=/dev/shm", "--share-loopback"))


def test_what_cannot_be_hidden_refuses_the_run(container: Container) -> None:
    container.sh("echo secret > .env; mkdir private")
    assert_refuses(container, "naming it with --ro")
    doctor = container.call("th", "doctor")
    assert (doctor.returncode, "/workspace/.env" in doctor.stdout) == (1, True)
    assert "Fix: move it out" in doctor.stdout and "th run refuses" in doctor.stdout
    assert ok(container.job("cat .env", "--ro=.env")) == "secret\n"
    done = container.job("true", "--ro=.env", "--hide=private")
    assert (done.returncode, "drop the --hide" in done.stderr) == (125, True)
    done = container.job("true", "--ro=.env", "--ro=/state")
    assert (done.returncode, "signing key" in done.stderr) == (125, True)


def test_scratch_is_a_copy_and_replay_works(container: Container) -> None:
    container.sh("mkdir sub; echo old > sub/file; ln -s /state link")
    done = container.job("cat sub/file; echo new > sub/file; ! touch /workspace/real 2>&-", "--scratch")
    assert (ok(done), done.stderr) == ("old\n", "th: scratch: modified sub/file\n")
    assert "scratch-path" in unenforced(container.receipt())
    assert container.sh("cd sub; th run --scratch --workspace .. -- cat file; ls -A /tmp") == "old\n"
    assert "drop --scratch" in container.job("true", "--scratch", "--rw=sub").stderr

    ok(container.job("cp sub/file made", "--artifact=made"))
    container.sh(f"th replay {container.receipt()['runId']}")


def test_what_cannot_be_protected_is_listed(container: Container) -> None:
    container.sh("touch .mcp.json")
    done = container.job("echo changed > .mcp.json; mkdir .vscode")
    assert "the job made /workspace/.vscode" in done.stderr
    rules = unenforced(container.receipt())
    assert rules["protected-paths"] == "the job can change /workspace/.mcp.json"
    assert {"file-metadata", "process-table"} < rules.keys()
    assert container.job("touch new", "--read-only").returncode == 1
    assert "protected-paths" not in unenforced(container.receipt())


def test_no_process_survives_and_no_stranger_is_touched(container: Container) -> None:
    # Each hop forks, leaves its session and exits, for a minute at most.
    hopper = "import os, time\nend = time.time() + 60\nwhile time.time() < end and not os.fork(): os.setsid()"
    ok(container.job(f"setsid sleep 60 & (sleep 60 &); python3 -c '{hopper}'; sleep 0.2"))
    assert sorted(container.commands()) == ["docker-init", "tail"]

    container.sh("mkfifo up; th run -- sh -c 'setsid sleep 60 & echo > up; wait' & read < up; kill -9 $!")
    wait_until(lambda: sorted(container.commands()) == ["docker-init", "tail"])
    assert container.sh("ls -A /tmp") == ""


def test_a_lost_init_loses_the_claim(container: Container) -> None:
    job = "th run -- sh -c 'echo $PPID > up; read x < go'"
    script = f"mkfifo up go; {job} & read init < up; kill -9 $init; echo > go; wait $! || echo $?"
    assert container.sh(script) == "125\n"
    assert container.receipt()["networkAccess"] == "unknown"


def test_limits_bound_the_tree(container: Container) -> None:
    hog = "python3 -c 'import time; held = b\"x\" * (40 << 20); time.sleep(30)'"
    for script, flag, status in [
        ("setsid sleep 30 & wait", "--timeout=200ms", "timed-out"),
        ("(setsid timeout 30 sh -c 'while :; do :; done' &); sleep 30", "--cpu-time=200ms", "cpu-limit"),
        (f"({hog} &); ({hog} &); sleep 30", "--memory=70M", "out-of-memory"),
        ("for _ in $(seq 20); do (sleep 30 &); done; sleep 30", "--max-processes=10", "failed"),
    ]:
        container.job(script, flag)
        execution = container.receipt()["execution"]
        assert (execution["status"], execution["limitHit"]) == (status, flag[2:].split("=")[0])
        assert sorted(container.commands()) == ["docker-init", "tail"]


def test_loopback_is_shared_only_while_nothing_else_listens(container: Container) -> None:
    assert ok(container.job(LOOPBACK_ROUND_TRIP, "--share-loopback")) == "connected\n"
    receipt = container.receipt()
    assert receipt["networkAccess"] == "none"
    assert any("loopback" in channel for channel in receipt["boundary"]["channels"])

    for kind, table in [("SOCK_STREAM", "tcp"), ("SOCK_DGRAM", "udp")]:
        listener = f"""import socket, subprocess
mock = socket.socket(type=socket.{kind}); mock.bind(("127.0.0.1", 4000)); {"mock.listen()" * (table == "tcp")}
subprocess.run(["th", "run", "--", "echo", "unshared"])
subprocess.run(["th", "run", "--share-loopback", "--allow-degraded", "--", "echo", "shared"])"""
        done = container.call("python3", "-c", listener)
        assert done.stdout == "unshared\n"
        assert f"at {table} 127.0.0.1:4000" in done.stderr


def test_a_listener_that_comes_later_loses_the_claim(container: Container) -> None:
    late = """import socket, subprocess as p
job = p.Popen(["th", "run", "--share-loopback", "--", "sh", "-c", "echo; cat"], stdin=p.PIPE, stdout=p.PIPE)
job.stdout.readline(); mock = socket.create_server(("127.0.0.1", 0))
job.communicate(); print(job.returncode)"""
    assert ok(container.call("python3", "-c", late)) == "125\n"
    assert container.receipt()["networkAccess"] == "unknown"


def test_the_job_gets_a_terminal_of_its_own(container: Container) -> None:
    script = 'th run -- sh -c "tty; echo own > /dev/tty; echo again > /dev/stdout; echo x > $(tty)"'
    lines = docker("exec", "--tty", container.name, "sh", "-c", script).stdout.splitlines()
    assert lines[:3] == ["/dev/pts/1", "own", "again"]
    assert "/dev/pts/0: Permission denied" in lines[3]


@pytest.mark.parametrize("hardened", [False, True], ids=["default-capabilities", "none"])
def test_root_in_a_container(image: str, hardened: bool) -> None:
    with running(image, "--user=0", hardened=hardened) as container:
        assert ok(container.job("id -u")) == ("0\n" if hardened else "10001\n")
        assert container.receipt()["networkAccess"] == "none"
        container.sh("mkdir /srv/roots; head -c1 /etc/shadow")
        done = container.job("touch made; id -u; cat /etc/shadow", "--workspace=/srv/roots")
        assert (done.stdout, done.stderr) == ("0\n", "cat: /etc/shadow: Permission denied\n")
        assert "root-files" in unenforced(container.receipt())


def test_batch_jobs_get_their_files_and_nothing_of_each_other(container: Container) -> None:
    job = {"command": ["sh", "-c", "cat given; ls; touch left"], "files": {"given": "text\n"}}
    replies = ok(container.call("th", "batch", input=f"{json.dumps(job)}\n" * 6)).splitlines()
    records = [json.loads(reply)["record"] for reply in replies]
    seen = [(record["stdout"]["text"], record["networkAccess"]) for record in records]
    assert seen == [("text\ngiven\n", "none")] * 6
    assert container.sh("ls -A /tmp") == ""


def test_a_job_that_has_used_up_the_containers_processes_is_still_heard(container: Container) -> None:
    ok(docker("update", "--pids-limit", "32", container.name))
    script = """
import os, time
for _ in range(40):
    try:
        os.fork() or (time.sleep(5), os._exit(0))
    except BlockingIOError:
        print("full", flush=True)
        time.sleep(0.2)
        break
"""
    assert ok(container.call("th", "run", "--", "python3", "-c", script)) == "full\n"
