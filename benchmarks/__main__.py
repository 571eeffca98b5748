"""Runs the benchmarks that are named, or all of them: `python -m benchmarks counting`."""

import importlib
import logging
import os
import sys
import warnings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

modules = [
    importlib.import_module(f"benchmarks.{name}")
    for name in sys.argv[1:] or ("counting", "payload", "commands", "scaling")
]
logging.getLogger("tensorflow").setLevel(logging.CRITICAL)
warnings.filterwarnings("ignore", module="tensorflow_federated")
for module in modules:
    module.main()
