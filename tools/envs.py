"""Builds the project's environments under .venvs/, with only Python to start from.

    python tools/envs.py NAME      builds NAME if it is stale, and prints its folder
    python tools/envs.py --best    the same for tff, or for language where TFF can't be
    python tools/envs.py --has-tff exits 0 where TFF can be installed, else says why not

This file runs on any Python 3.8 or later: it is what finds the right one.
"""

from __future__ import annotations

import hashlib
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
VENVS = ROOT / ".venvs"
PINS = ROOT / "requirements"

TORCH_PIN = PINS / "torch-itself.txt"
QUANTIZER_PINS = PINS / "quantizers.txt"


class Environment(NamedTuple):
    pins: str
    minors: tuple[int, ...]  # Of Python 3, in order of preference.
    has_torch: bool = False
    has_quantizers: bool = False
    has_fedcount: bool = True


ENVIRONMENTS = {
    "tff": Environment("tff.txt", (11, 10)),
    "tff-0.61": Environment("tff-0.61.txt", (10,)),
    "tff-0.24": Environment("tff-0.24.txt", (9,), has_fedcount=False),
    "floors": Environment("floors.txt", (10,)),
    "language": Environment("language.txt", (13, 12, 11, 10)),
    "current": Environment("current.txt", (11, 12, 13), has_torch=True, has_quantizers=True),
    "flower-oldest": Environment("flower-oldest.txt", (11, 12), has_torch=True),
    "flower-1.5": Environment("flower-1.5.txt", (10, 11, 12), has_fedcount=False),
    "flower-1.9": Environment("flower-1.9.txt", (11, 12, 10), has_fedcount=False),
    "oldest": Environment("bare.txt", (10, 11, 12, 13)),
    "newest": Environment("bare.txt", (14, 13, 12, 11, 10)),
    "lint": Environment("lint.txt", (11, 12, 13, 10)),
    "fuzz": Environment("fuzz.txt", (11, 12, 13)),
}


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run(*command: str | Path) -> None:
    subprocess.run([str(part) for part in command], check=True, stdout=sys.stderr)


def fingerprint(*files: Path) -> str:
    content = b"".join(file.read_bytes() for file in files)
    return hashlib.sha256(content + bytes(ROOT)).hexdigest()


def is_current(folder: Path, stamp: str) -> bool:
    file = folder / "stamp"
    return (folder / "bin/python").exists() and file.exists() and file.read_text() == stamp


def uv() -> Path:
    folder, stamp = VENVS / "uv", fingerprint(PINS / "uv.txt")
    if not is_current(folder, stamp):
        say("Installing uv into .venvs/uv")
        run(sys.executable, "-m", "venv", "--clear", folder)
        run(folder / "bin/python", "-m", "pip", "install", "-qr", PINS / "uv.txt")
        (folder / "stamp").write_text(stamp)
    return folder / "bin/uv"


def installed_python(minor: int) -> str | None:
    name = f"python3.{minor}"
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for candidate in (shutil.which(name), *pyenv.glob(f"versions/3.*/bin/{name}")):
        # A pyenv shim is on the PATH even where it refuses to run.
        if candidate and (found := output(candidate, "-c", "import sys; print(sys.executable)")):
            return found
    return output(uv(), "python", "find", "--system", "--no-project", f"3.{minor}")


def output(*command: str | Path) -> str | None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.stdout.strip() if done.returncode == 0 else None


def python_for(name: str) -> str | None:
    minors = ENVIRONMENTS[name].minors
    for minor in minors:
        if found := installed_python(minor):
            return found
    say(f"No Python for the {name} environment; asking uv for 3.{minors[0]}")
    output(uv(), "python", "install", "--no-bin", f"3.{minors[0]}")
    return installed_python(minors[0])


def has_tff() -> bool:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        reason = "it is published for Linux on x86-64 only"
    elif not (VENVS / "tff/stamp").exists() and python_for("tff") is None:
        reason = "it needs Python 3.10 or 3.11, and neither was found"
    else:
        return True
    say(f"Left out: all that needs TensorFlow Federated, as {reason}.")
    return False


def build(name: str) -> Path:
    has_torch, has_quantizers = ENVIRONMENTS[name].has_torch, ENVIRONMENTS[name].has_quantizers
    folder, pins = VENVS / name, PINS / ENVIRONMENTS[name].pins
    others = {TORCH_PIN: has_torch, QUANTIZER_PINS: has_quantizers}
    stamp = fingerprint(pins, *(file for file, is_used in others.items() if is_used))
    if is_current(folder, stamp):
        return folder
    python = python_for(name)
    if python is None:
        wanted = " or ".join(f"3.{minor}" for minor in sorted(ENVIRONMENTS[name].minors))
        sys.exit(f"The {name} environment needs Python {wanted}.")
    say(f"Building .venvs/{name} from requirements/{pins.name}")
    with_pip = ["--seed"] if has_torch else []
    run(uv(), "--no-config", "venv", "-q", "--clear", *with_pip, "--python", python, folder)
    install = ("--no-config", "pip", "install", "-q", "--no-deps")
    project = ("-e", ROOT) if ENVIRONMENTS[name].has_fedcount else ()
    run(uv(), *install, "--python", folder / "bin/python", "-r", pins, *project)
    if has_torch:
        # With pip, whose settings may name a CPU build. What torch needs depends on its build.
        run(folder / "bin/python", "-m", "pip", "install", "-q", "--no-compile", "-r", TORCH_PIN)
    if has_quantizers:
        # Out of sight of transformers and peft, which import them wherever they find them.
        apart = ("--target", folder / "quantizers", "-r", QUANTIZER_PINS)
        run(uv(), *install, "--python", folder / "bin/python", *apart)
    (folder / "stamp").write_text(stamp)
    return folder


def main(request: str) -> None:
    if request == "--has-tff":
        sys.exit(0 if has_tff() else 1)
    if request == "--best":
        request = "tff" if has_tff() else "language"
    print(uv().parent.parent if request == "uv" else build(request))


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in (*ENVIRONMENTS, "uv", "--best", "--has-tff"):
        sys.exit(__doc__)
    main(sys.argv[1])
