"""Runs an environment's benchmarks, or those of them that are named: `python -m benchmarks tff`."""

import importlib
import logging
import os
import sys
import warnings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

BY_ENVIRONMENT = {
    "tff": ("counting", "payload", "commands", "scaling"),
    "current": ("pytorch", "files", "tables", "lora", "scripts", "workspace", "sweeps", "meter"),
}

environment, *wanted = sys.argv[1:]
known = [name for names in BY_ENVIRONMENT.values() for name in names]
if unknown := set(wanted) - set(known):
    sys.exit(f"There is no benchmark {unknown.pop()}; choose from {', '.join(known)}.")
modules = [
    importlib.import_module(f"benchmarks.{name}")
    for name in BY_ENVIRONMENT[environment]
    if name in (wanted or known)
]
logging.getLogger("tensorflow").setLevel(logging.CRITICAL)
warnings.filterwarnings("ignore", module="tensorflow_federated")
for module in modules:
    module.main()
