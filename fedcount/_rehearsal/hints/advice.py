"""What to do about a failure, whatever the program's framework."""

import math
import re
from collections.abc import Callable

from fedcount._core import units
from fedcount._core.errors import FedcountError
from fedcount._rehearsal import failures
from fedcount._rehearsal.commands import Command
from fedcount._rehearsal.hints import arguments, data, packages
from fedcount._rehearsal.interfaces import Advice, Situation

# What `random` and NumPy say of too large a sample, and what a program's own check would.
_TOO_FEW = re.compile(
    r"than population|(enough|least|need|require|few).*(node|client)s", re.IGNORECASE
)
_LONGER = 4
_ENOUGH_ROUNDS = 2
_ENOUGH_NODES = 10


def about(situation: Situation) -> Advice:
    """Returns the advice of the first rule that has any."""
    rules: tuple[Callable[[Situation], Advice | None], ...] = (
        situation.framework.advice,
        _about_its_process,
        _about_its_clients,
        packages.advice,
        arguments.advice,
        data.advice,
    )
    return next(filter(None, (rule(situation) for rule in rules)), Advice())


def more_nodes(situation: Situation, wanted: int | None = None) -> Advice:
    """Says how this program gets more clients."""
    command = situation.command
    if situation.kind.has_config or len(command.client) == 1:
        nodes = wanted or max(_ENOUGH_NODES, 2 * situation.nodes)
        return Advice("give it more with --nodes", [command.but(nodes=nodes)])
    way = "a further --client" if command.client else "its own arguments or settings"
    return Advice(f"give it more with {way}")


def timed_out(late: failures.TimedOutError, command: Command, finished: int) -> FedcountError:
    """Words a timeout. `finished` is how many runs of the whole program came before it."""
    seconds = command.timeout or 0
    when = f"in round {late.round:,}" if late.round else "before its first round"
    if finished:
        runs = units.plural(finished, "run")
        when = f"when {runs} had finished, of the several that a rehearsal without data takes"
    elif command.run > 1 and not late.round:
        when = f"before its run {command.run:,}, as the runs before that take their whole course"
    longer = command.but(timeout=float(math.ceil(max(seconds * _LONGER, 60))))
    commands, options = [longer], []
    if not command.stop_after and (command.rounds or math.inf) > _ENOUGH_ROUNDS:
        longer = longer.but(stop_after=_ENOUGH_ROUNDS)
        commands, options = [longer], ["--stop-after"]
    if command.data:
        commands, options = [*commands, longer.without_data()], [*options, "--no-data"]
    shorter = f", or shorten the rehearsal with {' or '.join(options)}" if options else ""
    return failures.error(
        f"the program was still running after {units.duration(seconds)}, {when}",
        Advice(f"raise --timeout{shorter}", commands),
        output=late.output,
        kind=failures.TimedOutError,
    )


def _about_its_process(situation: Situation) -> Advice | None:
    failure, command = situation.failure, situation.command
    if failure.kind != "crash":
        return None
    if failure.error != "SIGKILL":
        return Advice()
    return Advice("it may have run out of memory", [command.without_data()] if command.data else [])


def _about_its_clients(situation: Situation) -> Advice | None:
    failure = situation.failure
    if failure.kind == "nodes":
        digits = re.sub(r"\D", "", failure.error)
        return more_nodes(situation, int(digits) if digits else None)
    if failure.kind == "server" and _TOO_FEW.search(failure.error):
        text, commands = more_nodes(situation)
        has = f"the rehearsal has {units.plural(situation.nodes, 'node')}"
        return Advice(f"{has}, which may be too few; {text}", commands)
    return None
