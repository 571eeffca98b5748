"""Chooses the test files for an environment, by the ends of their names.

`--suite` names the environment, so a library that it lacks is a failure, never a skip.
"""

import importlib.util
import os
import tempfile

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# An app takes its number of nodes from the config there, which must not be the developer's.
os.environ["FLWR_HOME"] = os.path.join(tempfile.gettempdir(), f"fedcount-flwr-{os.getpid()}")

# The end of a file's name: the suites that run it. The first that fits decides.
_NEEDS = {
    "_old_tff_test.py": {"tff-0.61", "floors"},
    "_other_tff_test.py": {"other-tff"},
    "_tff_test.py": {"tff"},
    "_language_test.py": {"language"},
    "_live_test.py": {"tff", "language"},
    "_current_test.py": {"current"},
    "_flower_test.py": {"current", "flower-oldest"},
    "_flower_oldest_test.py": {"flower-oldest"},
    "_test.py": {"bare", "floors"},
}
_SIGNS = {
    "tff": "tensorflow_federated",
    "language": "federated_language",
    "current": "drjax",
    "flower-oldest": "flwr",
}


def _installed_suite():
    for suite, module in _SIGNS.items():
        if importlib.util.find_spec(module):
            return suite
    return "bare"


def pytest_addoption(parser):
    suites = sorted(set().union(*_NEEDS.values()))
    parser.addoption("--suite", choices=suites, default=_installed_suite())


def pytest_configure(config):
    # Old libraries use what Python and their own dependencies have since deprecated.
    if config.getoption("suite") in _NEEDS["_old_tff_test.py"]:
        config.addinivalue_line("filterwarnings", r"ignore:::(?!fedcount|tests)")


def pytest_ignore_collect(collection_path, config):
    for ending, suites in _NEEDS.items():
        if collection_path.name.endswith(ending):
            return True if config.getoption("suite") not in suites else None
    return None
