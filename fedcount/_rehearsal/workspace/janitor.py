"""A program that removes the folder which it is given, once its input has a line or ends."""

import contextlib
import os
import shutil
import sys
import time

_TRIES = 20


def remove(root: str) -> None:
    # Where the parent was killed, the app may still be writing.
    for attempt in range(_TRIES):
        shutil.rmtree(root, ignore_errors=True)
        if not os.path.lexists(root):
            return
        for parent, folders, _ in os.walk(root):
            for path in (os.path.join(parent, name) for name in folders):
                if not os.path.islink(path):
                    with contextlib.suppress(OSError):
                        os.chmod(path, 0o700)
        time.sleep(0.02 * attempt)


if __name__ == "__main__":
    sys.stdin.readline()
    remove(sys.argv[1])
