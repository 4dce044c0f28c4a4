"""The tests run as root, and drive the binary that $TH names as root and as an ordinary user."""

import os
import pwd
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from checks import ENGINE_VARIABLES, Checks
from containers import TRUTH, Compose, new_compose
from harness import ORDINARY_USER, User
from leftovers import none_left

NewFolder = Callable[[], Path]


@contextmanager
def folder() -> Iterator[Path]:
    # Not under /tmp, which a job has its own of.
    path = Path(tempfile.mkdtemp(prefix="th-test-", dir="/var/tmp"))
    path.chmod(0o755)
    try:
        yield path
    finally:
        subprocess.run(["rm", "-rf", path], check=True)


@pytest.fixture(scope="session")
def binary() -> Iterator[Path]:
    """A copy that every user can reach."""
    assert os.geteuid() == 0, "run the tests as root: see tests/run"
    with folder() as path:
        yield Path(shutil.copy(os.environ["TH"], path / "th"))


@pytest.fixture(autouse=True)
def new_folder() -> Iterator[NewFolder]:
    """Makes a test's folders. They go last of all, when every process that it started has ended."""
    with ExitStack() as folders, none_left():
        yield lambda: folders.enter_context(folder())


def new_user(name: str, binary: Path, top: Path) -> User:
    account = pwd.getpwnam(name)
    user = User(account, binary, top, {})
    for path in (top, user.workspace, user.home, user.outside):
        path.mkdir(exist_ok=True)
        os.chown(path, account.pw_uid, account.pw_gid)
    user.env = {
        "PATH": f"{binary.parent}:/usr/local/bin:/usr/bin:/bin:/usr/sbin",
        "HOME": str(user.home),
        "USER": name,
        "LANG": "C.UTF-8",
        "TH_STATE_DIR": str(user.state),
        "OUTSIDE": str(user.outside),
    }
    return user


@pytest.fixture(params=["root", ORDINARY_USER], ids=["root", "user"])
def user(request: pytest.FixtureRequest, binary: Path, new_folder: NewFolder) -> User:
    """Each of the two kinds of user in turn."""
    return new_user(request.param, binary, new_folder())


@pytest.fixture
def root(binary: Path, new_folder: NewFolder) -> User:
    return new_user("root", binary, new_folder())


@pytest.fixture
def ordinary(binary: Path, new_folder: NewFolder) -> User:
    return new_user(ORDINARY_USER, binary, new_folder())


@pytest.fixture(scope="session")
def compose(binary: Path) -> Iterator[Compose]:
    with folder() as context, new_compose(context, binary) as made:
        yield made


@pytest.fixture(scope="session")
def image(compose: Compose) -> str:
    """The runtime image, with the binary under test."""
    return compose.image()


@pytest.fixture
def mounted(new_folder: NewFolder) -> Path:
    """A folder of the host for a container's workspace."""
    path = new_folder()
    os.chown(path, TRUTH, TRUTH)
    return path


@pytest.fixture(scope="session")
def engine_state() -> Iterator[Path]:
    """Shared, so that Lean's two stages are compiled once."""
    with folder() as path:
        shutil.chown(path, ORDINARY_USER)
        yield path / "state"


@pytest.fixture
def checks(ordinary: User, engine_state: Path) -> Checks:
    ordinary.env |= ENGINE_VARIABLES | {"TH_STATE_DIR": str(engine_state)}
    return Checks(ordinary)
