"""No mix of grants, symbolic links and `..` exposes a path outside the plan."""

import json
import os
import random
from pathlib import Path

import pytest
from harness import User, ok

SURVEY = """
import json, os, sys
def can(path, flags):
    try:
        os.close(os.open(path, flags))
        return True
    except OSError:
        return False
print(json.dumps({path: [can(path, os.O_RDONLY), can(path, os.O_WRONLY)] for path in json.load(sys.stdin)}))
"""


def grow(user: User, chance: random.Random) -> list[Path]:
    """Folders with one file each, and links between them. Returns many spellings of the folders."""
    folders = [user.workspace, user.outside]
    for number in range(12):
        folders.append(chance.choice(folders) / f"d{number}")
    script, spellings = [f"mkdir -p {folder}; touch {folder}/file" for folder in folders], list(folders)
    for number in range(10):
        link, target = chance.choice(folders) / f"l{number}", chance.choice(folders)
        script.append(f"ln -s {chance.choice([target, os.path.relpath(target, link.parent)])} {link}")
        spellings += [link, link / ".." / target.name]
    user.sh("\n".join(script))
    return spellings + [folder / ".." for folder in folders[2:]]


def ruling(rules: dict[Path, str], path: Path) -> str:
    return next((rules[above] for above in [path, *path.parents] if above in rules), "hidden")


@pytest.mark.parametrize("seed", range(4))
def test_only_what_was_granted_can_be_opened(user: User, seed: int) -> None:
    chance = random.Random(seed)
    spellings = grow(user, chance)
    files = [str(folder / "file") for folder in spellings]
    ran = 0
    for _ in range(10):
        # What the flags mean, worked out here without the plan.
        flags, named = [], {user.workspace: "read-write"}
        for _ in range(chance.randrange(1, 5)):
            flag, access = chance.choice(
                [("--ro", "read-only"), ("--rw", "read-write"), ("--hide", "hidden")]
            )
            path = chance.choice(spellings) / chance.choice(["", "", "file"])
            flags += [flag, str(path)]
            named[path.resolve()] = access
        done = user.th("run", *flags, "python3", "-c", SURVEY, input=json.dumps(files))
        if done.returncode == 125:
            assert any(cause in done.stderr for cause in ("planted", "named twice", "working folder")), (
                done.stderr
            )
            continue
        ran += 1
        plan = json.loads(ok(user.th("run", "--plan", "--json", *flags, "true")))
        planned = {Path(grant["path"]): grant["access"] for grant in plan["grants"]}
        for file, (readable, writable) in json.loads(ok(done)).items():
            real = Path(file).resolve()
            access = ruling(named, real)
            assert access == ruling(planned, real), (flags, file)
            allowed = (access != "hidden", access == "read-write")
            assert readable <= allowed[0] and writable <= allowed[1], (flags, file)
            assert str(real) != file or (readable, writable) == allowed, (flags, file)
    assert ran >= 3
