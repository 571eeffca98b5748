"""The command. Each subcommand has a module, which parses, calls and prints."""

import os
import sys

# What a shell reports of a process that these signals end.
INTERRUPTED, PIPE_CLOSED = 130, 141


def main() -> None:
    try:
        from fedcount._cli import group

        status = group.run(sys.argv[1:])
    except KeyboardInterrupt:
        status = INTERRUPTED
    except BrokenPipeError:
        # Or Python would complain as it flushes on its way out.
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        status = PIPE_CLOSED
    sys.exit(status)
