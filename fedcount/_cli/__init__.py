"""The command. Each subcommand has a module, which parses, calls and prints."""

import sys

FAILED = 2
# What a shell reports of a process that these signals end.
INTERRUPTED, PIPE_CLOSED = 130, 141


def main() -> None:
    from fedcount._cli import streams

    streams.prepare()
    try:
        from fedcount._cli import group

        arguments = sys.argv[1:]
        if sys.platform == "win32":
            from fedcount._cli import wildcards

            arguments = wildcards.expanded(arguments)
        status = group.run(arguments)
    except KeyboardInterrupt:
        status = INTERRUPTED
    except BrokenPipeError:
        status = PIPE_CLOSED
    except OSError:  # Not even the error could be written.
        status = FAILED
    streams.give_up_on_failed()
    sys.exit(status)
