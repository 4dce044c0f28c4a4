"""The shipped AppArmor profile, loaded into a test VM's kernel.

Ubuntu's restriction is a patch that Debian's kernels lack. In its place a profile attaches to every `th`
that has none of its own, and like Ubuntu's it allows the user namespace and no capability there.
"""

import shutil
from pathlib import Path

from harness import CHECKOUT, TOOLS, User, ok
from test_hosts import Host, mock_sysctl, step

APPARMOR = TOOLS / "kernels/apparmor"
PROFILES = Path("/etc/apparmor.d")
PACKAGED = Path("/usr/bin/th")
SAYS_RESTRICTED = Host(mock_sysctl("apparmor_restrict_unprivileged_userns", 1))
RESTRICTION = """abi <abi/4.0>,
profile restricted /**/th flags=(attach_disconnected) {
  file, network, unix, signal, ptrace, mount, umount, pivot_root, userns,
}
"""


def install_apparmor(root: User) -> None:
    assert Path("/run/command").exists(), "run this through tests/kernels/run"
    root.sh("mount -t securityfs none /sys/kernel/security")
    for part in ("abi", "tunables"):
        shutil.copytree(APPARMOR / "etc/apparmor.d" / part, PROFILES / part, dirs_exist_ok=True)
    libraries = APPARMOR / "usr/lib/x86_64-linux-gnu"
    loader = f"{libraries}/ld-linux-x86-64.so.2 --library-path {libraries}"
    for program in ("usr/sbin/apparmor_parser", "usr/bin/aa-enabled"):
        root.write(f"/{program}", f'#!/bin/sh\nexec {loader} {APPARMOR / program} "$@"\n').chmod(0o755)


def profile_of_a_job(user: User, th: Path) -> str | None:
    """None when the run is refused."""
    done = user.call(th, "run", "--", "sh", "-c", "cat /proc/self/attr/current; ! unshare --user true")
    if done.returncode == 125:
        return None
    assert user.receipt()["networkAccess"] == "none"
    return ok(done).split()[0]


def test_the_package_and_fix_each_lift_the_restriction_for_their_own_copy(root: User, ordinary: User) -> None:
    install_apparmor(root)
    shutil.copy(root.binary, PACKAGED)

    def profiles() -> list[str | None]:
        return [profile_of_a_job(ordinary, th) for th in (PACKAGED, ordinary.binary)]

    assert profiles() == ["unconfined", "unconfined"]
    root.sh("apparmor_parser --replace", input=RESTRICTION)
    try:
        assert profiles() == [None, None]
        assert step(SAYS_RESTRICTED.doctor(ordinary)[1], "namespaces")["cause"] == "apparmor"

        shutil.copy(CHECKOUT / "supervisor/src/doctor/apparmor.profile", PROFILES / "th")
        ok(root.call(CHECKOUT / "images/debian/postinst", "configure"))
        assert profiles() == ["th", None]

        # Ubuntu does not restrict root.
        root.sh("apparmor_parser --remove", input=RESTRICTION)
        fix = SAYS_RESTRICTED.th(root, "doctor", "--fix")
        root.sh("apparmor_parser --replace", input=RESTRICTION)
        assert "Installed" in ok(fix)
        [fixed] = PROFILES.glob("th-*")
        assert profiles() == ["th", fixed.name]

        ok(root.call(CHECKOUT / "images/debian/postrm", "remove"))
        assert profiles() == [None, fixed.name]
        root.sh(f"apparmor_parser --remove {fixed}")
    finally:
        root.sh("apparmor_parser --remove", input=RESTRICTION)
        PACKAGED.unlink()
