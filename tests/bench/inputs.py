"""The large inputs. Each is made once for a user, when a row first asks for it."""

import base64
import hashlib
import json
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bench import SHORT_PATH, Bench, checkout
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from measure import Command

HUGE_WORKSPACE = 100_000
FULL_LEDGER = 100_000


def grow_tree(top: Path, files: int) -> Path:
    text = "".join(f"fn item_{line}() {{ let value = {line}; }}\n" for line in range(100))
    for number in range(files):
        folder = top / str(number // 5000) / str(number // 100)
        if number % 100 == 0:
            folder.mkdir(parents=True)
        (folder / f"{number}.rs").write_text(text)
    return top


@cache
def huge_workspace(bench: Bench) -> Path:
    """A checkout with files of 3 KB under `tree`."""
    top = checkout(bench.top / "huge")
    grow_tree(top / "tree", bench.size(HUGE_WORKSPACE))
    bench.settle()
    return top


NODE = ".nvm/versions/node/v22.11.0"
PYTHON = ".pyenv/versions/3.12.7"
RUST = ".rustup/toolchains/stable"
ON_PATH = [".local/bin", ".cargo/bin", ".pyenv/shims", ".pyenv/bin", f"{NODE}/bin"]
RUSTUP_PROXIES = """cargo cargo-clippy cargo-fmt cargo-miri clippy-driver rls rust-analyzer rust-gdb
    rust-gdbgui rust-lldb rustc rustdoc rustfmt""".split()
PYENV_SHIMS = "idle idle3 pip pip3 pydoc pydoc3 python python3 python3-config python3.12".split()
PROGRAMS = [
    *(f".cargo/bin/{name}" for name in ("rustup", "cargo-deny", "rg")),
    *(f"{RUST}/bin/{name}" for name in ("cargo", "rustc")),
    *(f".pyenv/shims/{name}" for name in PYENV_SHIMS),
    ".pyenv/libexec/pyenv",
    f"{PYTHON}/bin/python3.12",
    f"{NODE}/bin/node",
    *(f"{NODE}/lib/node_modules/npm/bin/{name}-cli.js" for name in ("npm", "npx")),
    f"{NODE}/lib/node_modules/corepack/dist/corepack.js",
    ".local/bin/uv",
]
LINKS = {f".cargo/bin/{name}": "rustup" for name in RUSTUP_PROXIES} | {
    ".pyenv/bin/pyenv": "../libexec/pyenv",
    f"{PYTHON}/bin/python3": "python3.12",
    f"{NODE}/bin/npm": "../lib/node_modules/npm/bin/npm-cli.js",
    f"{NODE}/bin/npx": "../lib/node_modules/npm/bin/npx-cli.js",
    f"{NODE}/bin/corepack": "../lib/node_modules/corepack/dist/corepack.js",
}
FILES = {
    ".cargo/config.toml": '[build]\njobs = 8\n[alias]\nt = "test"\n',
    ".cargo/credentials.toml": '[registry]\ntoken = "none"\n',
    ".cargo/registry/CACHEDIR.TAG": "",
    ".cargo/git/CACHEDIR.TAG": "",
    ".rustup/settings.toml": 'default_toolchain = "stable"\n',
    ".pyenv/version": "3.12.7\n",
    f"{PYTHON}/lib/python3.12/os.py": "",
    ".nvm/nvm.sh": "",
    ".nvm/alias/default": "22\n",
    ".npm/_cacache/_lastverified": "",
    ".gitconfig": "[user]\n\tname = A Developer\n\temail = developer@example.invalid\n",
    ".ssh/config": "",
    ".config/gh/hosts.yml": "",
    ".bashrc": "",
}


@cache
def developers_env(bench: Bench) -> dict[str, str]:
    """A home as rustup, Cargo, pyenv and nvm make it. No row runs these tools, so they are empty."""
    home = bench.top / "developer"
    for name in [*PROGRAMS, *LINKS, *FILES]:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
    for name in PROGRAMS:
        (home / name).touch(0o755)
    for name, target in LINKS.items():
        (home / name).symlink_to(target)
    for name, text in FILES.items():
        (home / name).write_text(text)
    path = [*(f"{home}/{folder}" for folder in ON_PATH), "/usr/local/sbin:/usr/sbin:/sbin", SHORT_PATH]
    return {
        "HOME": str(home),
        "PATH": ":".join(path),
        "PYENV_ROOT": f"{home}/.pyenv",
        "NVM_DIR": f"{home}/.nvm",
    }


@dataclass(frozen=True)
class Ledger:
    count: int
    env: dict[str, str]
    middle_id: str


def full_ledger(bench: Bench) -> Ledger:
    return ledger(bench, bench.size(FULL_LEDGER))


@cache
def ledger(bench: Bench, count: int) -> Ledger:
    """Signs one real receipt `count` times into a chain."""
    state = bench.top / f"state-{count}"
    env = {"TH_STATE_DIR": str(state)}
    Command(bench.th, "run", "--", "/bin/true", env=env).run()
    key = load_pem_private_key((state / "signing-key.pem").read_bytes(), None)
    assert isinstance(key, Ed25519PrivateKey)
    path = state / "ledger.intoto.jsonl"
    line = path.read_bytes()
    envelope = json.loads(line)
    first = base64.b64decode(envelope["payload"])
    first_id = json.loads(first)["predicate"]["runId"].encode()
    frame = line.replace(envelope["payload"].encode(), b"%b").replace(
        envelope["signatures"][0]["sig"].encode(), b"%b"
    )
    middle: bytes = first_id
    with path.open("ab") as file:
        for sequence in range(2, count + 1):
            run_id = b"run_%010x%06x" % (sequence, file.tell())
            link = b'"sequence":%d,"previous":"%b"' % (
                sequence,
                hashlib.sha256(line[:-1]).hexdigest().encode(),
            )
            payload = first.replace(first_id, run_id).replace(b'"sequence":1,"previous":null', link)
            signature = key.sign(b"DSSEv1 28 application/vnd.in-toto+json %d %b" % (len(payload), payload))
            line = frame % (base64.b64encode(payload), base64.b64encode(signature))
            file.write(line)
            middle = run_id if sequence == count // 2 else middle
        file.flush()
        os.fsync(file.fileno())
    return Ledger(count, env, middle.decode())
