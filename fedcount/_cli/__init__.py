"""The command. Each subcommand has a module, which parses, calls and prints."""

import gc
import sys

FAILED = 2
# What a shell reports of a process that these signals end.
INTERRUPTED, PIPE_CLOSED = 130, 141


def main() -> None:
    # Counting makes many objects and little garbage, so collections would take a tenth of its
    # time. The other commands may train a model, whose garbage is large.
    is_counting = sys.argv[1:2] == ["count"]
    if is_counting:
        gc.set_threshold(100_000)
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
    streams.drop_unwritten()
    if is_counting:
        gc.freeze()  # Python collects once more as it exits.
    # TFF's finalizers raise as Python exits, which would put a traceback under a good result.
    sys.unraisablehook = lambda unraisable: None
    sys.exit(status)
