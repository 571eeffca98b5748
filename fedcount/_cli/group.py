"""Runs a subcommand, and turns what goes wrong into one message and an exit code."""

import contextlib
import importlib
import signal
import sys
from collections.abc import Sequence

import click

import fedcount
from fedcount._cli import output
from fedcount._core.errors import FedcountError, WrongKindError
from fedcount._core.text import visible

_COMMANDS = ("count", "payload", "rehearse", "compare", "sweep", "check", "graph", "hist")
_BAD_INPUT = 2


class _Commands(click.Group):
    """Imports only the subcommand that runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"fedcount._cli.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(fedcount.__version__, message="fedcount %(version)s")
def _group() -> None:
    """What a federated computation holds and sends, before you run it.

    A SOURCE is a file, folder or checkpoint prefix; file.py:name or package.module:name,
    which runs that code; type text, such as '<w=float32[784,10],b=float32[10]>'; or -
    for stdin.

    The exit code is 0 when done, 1 for a broken budget, and 2 for bad usage or input.
    """


def run(arguments: Sequence[str]) -> int:
    """Returns the exit code. Unlike in click's `main`, Ctrl-C and a closed pipe are raised."""
    # So that a draft file is removed on the way out.
    with contextlib.suppress(ValueError):  # Only the main thread may set it.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with _group.make_context("fedcount", list(arguments)) as context:
            _group.invoke(context)
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.ClickException as error:
        error.show()
    except (FedcountError, WrongKindError) as error:
        output.say("error", str(error))
        for note in getattr(error, "__notes__", ()):
            click.echo(visible(note), err=True)
    except MemoryError:
        output.say("error", "there is not enough memory for this input")
    except BrokenPipeError:
        raise
    except OSError as error:
        output.say("error", f"{error.filename or 'output'}: {error.strerror or error}")
    else:
        return 0
    return _BAD_INPUT
