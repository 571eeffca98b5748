"""Fuzzes with atheris: `python -m fuzz SECONDS [TARGET...]`, each for that long.

Inputs that it learns from, and any that fail, are kept in .fuzz/TARGET.
"""

import concurrent.futures
import importlib
import os
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["fedcount"]):
    # The other packages need a framework, and parse no bytes.
    parsers = "analysis budgets comparing.scores computations core formats protos roles signatures"
    for package in parsers.split():
        found = importlib.import_module(f"fedcount._{package}")
        for module in pkgutil.walk_packages(found.__path__, f"{found.__name__}."):
            importlib.import_module(module.name)

from fuzz import targets

_ONE = "--one"


def fuzz(name: str, seconds: str) -> None:
    kept = Path(".fuzz", name)
    (kept / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(targets.TARGETS[name].seeds):
        (kept / f"corpus/seed-{number}").write_bytes(seed)
    limits = ["-timeout=20", "-rss_limit_mb=1024", "-malloc_limit_mb=256"]
    options = [f"-max_total_time={seconds}", f"-artifact_prefix={kept}/", str(kept / "corpus")]
    folder = Path(tempfile.gettempdir())
    atheris.Setup([name, *limits, *options], lambda data: targets.attempt(name, data, folder))
    atheris.Fuzz()


def supervise(name: str, seconds: str) -> bool:
    """atheris ends its process, so each target has one, and a folder that outlives it."""
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [sys.executable, "-m", "fuzz", _ONE, name, seconds],
            env=os.environ | {"TMPDIR": folder},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
    lines = done.stdout.decode(errors="replace").splitlines()
    print(f"{name}:", "\n".join(lines[-45:] if done.returncode else lines[-1:]), flush=True)
    return done.returncode == 0


if sys.argv[1] == _ONE:
    fuzz(*sys.argv[2:])
else:
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        names = sys.argv[2:] or targets.TARGETS
        sys.exit(not all(list(pool.map(lambda name: supervise(name, sys.argv[1]), names))))
