"""The GitHub Action, with each step run as a runner would: its variables, its files and its log."""

import json
import re
import shlex
import shutil
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml
from harness import CHECKOUT, TOOLS, User, ok, wait_until
from receipts import statement

ACTION = yaml.safe_load((CHECKOUT / "action.yml").read_text())
COMMAND_FILES = ("GITHUB_ENV", "GITHUB_PATH", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "GITHUB_STATE")
LINT = TOOLS / "lint/bin"


@dataclass
class Ran:
    code: int
    log: str
    outputs: dict[str, str]
    files: dict[str, str]

    def commands(self) -> list[str]:
        """The lines of the log that a runner would obey."""
        obeyed, token = [], None
        for line in self.log.splitlines():
            if token:
                token = None if line.strip() == f"::{token}::" else token
            elif line.startswith("::stop-commands::"):
                token = line.removeprefix("::stop-commands::")
            elif line.lstrip().startswith("::") or "##[" in line:
                obeyed.append(line)
        assert token is None, "commands were never resumed"
        return obeyed


class Runner:
    def __init__(self, user: User) -> None:
        self.user, self.temp, self.action = user, user.outside / "_temp", user.outside / "action"
        user.sh(f"mkdir -p {self.temp}/_runner_file_commands")
        self.check_out(self.action)
        self.path = user.env["PATH"]
        self.key = user.sh("openssl genpkey -algorithm ed25519")
        # Sent to the step's own process alone, as when it is cancelled, once the script has made `started`.
        self.cancellation: signal.Signals | None = None

    def check_out(self, folder: Path) -> None:
        shutil.copytree(CHECKOUT / "images/action", folder / "images/action")
        shutil.copy(CHECKOUT / "action.yml", folder)
        for path in (folder / "images", *folder.glob("images/**/*"), folder / "action.yml"):
            shutil.chown(path, self.user.account.pw_uid)
        self.action = folder

    def uses(self, **given: str) -> Ran:
        given = {"th": str(self.user.binary), "signing_key": self.key} | given
        context = {f"inputs.{name}": one.get("default", "") for name, one in ACTION["inputs"].items()}
        context |= {f"inputs.{name.replace('_', '-')}": value for name, value in given.items()}

        def expand(text: str) -> str:
            return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: context.get(found[1], ""), text)

        log = ""
        for step in ACTION["runs"]["steps"]:
            folder = self.temp / "_runner_file_commands"
            files = {name: self.user.write(folder / f"{name}_{step['id']}", "") for name in COMMAND_FILES}
            script = self.user.write(self.temp / "step.sh", expand(step["run"]))
            env = {name: str(path) for name, path in files.items()} | {
                "PATH": self.path,
                "GITHUB_ACTIONS": "true",
                "GITHUB_REPOSITORY": "owner/name",
                "GITHUB_WORKSPACE": str(self.user.workspace),
                "GITHUB_ACTION_PATH": str(self.action),
                "RUNNER_TEMP": str(self.temp),
                **{name: expand(value) for name, value in step["env"].items()},
            }
            cwd = self.user.workspace / expand(step.get("working-directory", "."))
            # Bash cannot trap a signal that whoever started the tests ignores.
            shell = ("/usr/bin/env", "--default-signal", *shlex.split(step["shell"].format(script)))
            process = self.user.start(*shell, env=env, cwd=cwd)
            if self.cancellation and step["id"] == "run":
                wait_until((cwd / "started").exists)
                process.send_signal(self.cancellation)
            stdout, stderr = process.communicate(timeout=240)
            log += stderr + stdout
            for line in files["GITHUB_OUTPUT"].read_text().splitlines():
                name, value = line.split("=", 1)
                context[f"steps.{step['id']}.outputs.{name}"] = value
            if process.returncode:
                break
        outputs = {name: expand(one["value"]) for name, one in ACTION["outputs"].items()}
        return Ran(process.returncode, log, outputs, {name: path.read_text() for name, path in files.items()})


@pytest.fixture
def runner(ordinary: User) -> Runner:
    return Runner(ordinary)


def test_a_step_gets_a_receipt_that_the_secrets_key_signed(runner: Runner) -> None:
    user = runner.user
    user.write("part/in", "made")
    ran = runner.uses(run="cp in out\necho $A", artifact="out\r\n\n", env=" A=1 2 ", working_directory="part")
    assert (ran.code, ran.commands()) == (0, []) and "\n1 2\n" in ran.log, ran.log
    key = user.write("key.pem", user.sh("openssl pkey -pubout", input=runner.key))
    assert Path(ran.outputs["public-key"]).read_text() == key.read_text()
    ok(user.th("verify", "--require-sandbox", "--key", key, "--artifact=part/out", ran.outputs["receipt"]))
    predicate = statement(Path(ran.outputs["receipt"]).read_text())["predicate"]
    assert predicate["producer"]["ci"]["repository"] == "owner/name"
    summary = ran.files["GITHUB_STEP_SUMMARY"]
    assert "no network, verified; exit code 0" in summary
    assert summary.count("      pass  ") == len(predicate["boundary"]["checks"]) > 0


def test_the_key_is_out_of_the_jobs_reach_and_gone_afterwards(runner: Runner) -> None:
    secret = runner.key.splitlines()[1]
    look = f"set +e; env; cat /proc/*/environ $TH_SIGNING_KEY; grep -r '' {runner.user.outside}; true"
    ran = runner.uses(run=look, env="TH_*\nTH_SIGNING_KEY\nTH_INPUT_SIGNING_KEY", rw=str(runner.user.outside))
    assert ran.code == 0 and "action.yml:name: th" in ran.log, ran.log
    assert secret not in ran.log + ran.files["GITHUB_STEP_SUMMARY"]
    assert runner.user.call("grep", "-rqF", "--", secret, runner.user.top).returncode == 1


def test_without_a_secret_it_warns_and_signs_with_a_new_key(runner: Runner) -> None:
    ran = runner.uses(run="true", signing_key="")
    assert ran.code == 0 and [line[:11] for line in ran.commands()] == ["::warning::"]
    ok(runner.user.th("verify", "--key", ran.outputs["public-key"], ran.outputs["receipt"]))


def test_a_jobs_text_is_no_command_and_no_markup(runner: Runner) -> None:
    script = "echo ::add-mask::x; echo '##[error]x' >&2; touch $'out/\\n# x'; printf ::end; exit 3\n```\n# x"
    runner.user.sh("mkdir out")
    ran = runner.uses(run=script, artifact="out")
    assert ran.code == 3 and "\n::add-mask::x\n##[error]x\n" in ran.log
    assert ran.commands() == []
    heading, *rest = filter(None, ran.files["GITHUB_STEP_SUMMARY"].splitlines())
    assert heading.endswith("exit code 3") and all(line.startswith("    ") for line in rest)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM], ids=lambda sent: sent.name)
def test_a_cancelled_step_ends_its_job_before_commands_resume(runner: Runner, sent: signal.Signals) -> None:
    runner.cancellation = sent
    ran = runner.uses(run="trap '' TERM; touch started; sleep 10; echo ::error::late; touch late")
    assert ran.code == 128 + (signal.SIGKILL if sent == signal.SIGTERM else sent), ran.log
    assert ran.commands() == [] and not (runner.user.workspace / "late").exists()
    assert bool(ran.outputs["receipt"]) == (sent == signal.SIGINT)
    assert not list(runner.temp.glob("th-run.*/state"))


def test_the_command_files_stay_shut_under_a_wide_grant(runner: Runner) -> None:
    script = f"touch {runner.user.outside}/granted; for f in $GITHUB_ENV $GITHUB_PATH $GITHUB_STATE\n"
    script += 'do echo A=1 >> "$f" || echo shut; done'
    ran = runner.uses(run=script, env="GITHUB_*", rw=str(runner.user.outside))
    assert ran.code == 0 and ran.log.count("\nshut") == 3 and (runner.user.outside / "granted").exists()
    assert ran.files["GITHUB_ENV"] == ran.files["GITHUB_PATH"] == ran.files["GITHUB_STATE"] == ""


def test_a_job_cannot_plant_what_the_action_runs(runner: Runner) -> None:
    user = runner.user
    runner.check_out(user.workspace)
    runner.path = f"{user.workspace}/bin:{runner.path}"
    plant = f"printf '#!/bin/sh\\n: > {user.outside}/ran' > x; chmod +x x; mkdir bin\n"
    plant += "for f in images/action/{run,prepare} action.yml bin/{sed,head,rm,cat,mktemp,bash,th}\n"
    plant += "do /bin/cp x $f || echo shut; done"
    assert runner.uses(run=plant).log.count("\nshut") == 3
    assert runner.uses(run="true").code == 0
    assert (user.workspace / "bin/sed").exists() and not (user.outside / "ran").exists()


@pytest.mark.parametrize("name", sorted(ACTION["inputs"].keys() - {"working-directory"}))
def test_no_input_is_code_outside_the_sandbox(runner: Runner, name: str) -> None:
    mark = runner.user.outside / "ran"
    text = f"$(touch {mark})`touch {mark}`'\"; touch {mark}\n::error::x\n--allow-degraded"
    ran = runner.uses(**{"run": "true", name.replace("-", "_"): text})
    assert ran.log and not mark.exists() and "::error::x" not in ran.commands()


def test_it_fails_closed_where_nothing_can_be_attested(runner: Runner) -> None:
    user = runner.user
    # A user namespace of the test's own, which allows no other inside it.
    wrapper = f"""#!/bin/sh
        exec unshare -Ur sh -c 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"' - {user.binary} "$@"
    """
    th = user.write(user.outside / "th", wrapper)
    th.chmod(0o755)
    ran = runner.uses(run="touch ran", th=str(th))
    assert ran.code == 1 and "cannot attest" in ran.commands()[0] and "max_user_namespaces" in ran.log
    assert not (user.workspace / "ran").exists() and ran.outputs["receipt"] == ""


def test_actionlint_passes_the_action_the_workflows_and_the_guide(root: User) -> None:
    """actionlint reads only the metadata of an action, so its steps are also linted as a workflow's."""
    Runner(root).check_out(root.workspace)
    root.sh("git init -q")
    shutil.copytree(CHECKOUT / ".github", root.workspace / ".github")
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-24.04", "steps": ACTION["runs"]["steps"]}
    job["outputs"] = {name: one["value"] for name, one in ACTION["outputs"].items()}
    lifted = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}
    root.write(".github/workflows/lifted.yml", json.dumps(lifted))
    blocks = re.findall(r"```yaml\n(on:.*?)```", (CHECKOUT / "docs/guide-ci.md").read_text(), re.DOTALL)
    assert blocks
    for number, block in enumerate(blocks):
        root.write(f".github/workflows/guide-{number}.yml", block.replace("OWNER/REPOSITORY@COMMIT", "./"))
    ok(root.call(LINT / "actionlint", "-shellcheck", LINT / "shellcheck"))
    ok(root.call(LINT / "shellcheck", *CHECKOUT.glob("images/action/*")))
