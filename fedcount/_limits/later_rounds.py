"""What the rounds that were not rehearsed may add to a figure."""

from fedcount._core import run as runs
from fedcount._core import units
from fedcount._core.run import Run
from fedcount._limits.results import Figure
from fedcount._limits.table import OF_A_WHOLE_RUN, Extent, Limit


def weighed(figure: Figure, run: Run, limit: Limit) -> Figure:
    """Returns `figure` with the bounds that hold whatever the later rounds are like."""
    if limit.extent in OF_A_WHOLE_RUN:
        figure = _whoever_is_picked(figure, run, limit).doubted(_too_short(run))
    return figure.doubted(why_unknown(run))


def why_unknown(run: Run) -> str | None:
    """Returns why the later rounds may be heavier than any that was seen, if they may."""
    return runs.why_unsteady(run) or runs.why_others_may_be_heavier(run)


def _whoever_is_picked(figure: Figure, run: Run, limit: Limit) -> Figure:
    """Widens a projected total, which repeats the last round, to any choice of the clients."""
    least, most = runs.bounds(
        run,
        lambda payload: figure.measure.of_round(payload, limit.directions),
        "server_per_run" if limit.extent is Extent.RUN else "client_per_run",
    )
    if least == figure.least and most in (least, None):
        return figure
    widened = Figure(least, None, figure.measure, figure.projected, doubt=figure.doubt)
    if most is None or figure.most is None:
        return widened
    return widened._replace(
        most=most,
        doubt=f"it is up to {units.size(most)}, depending on which clients the later rounds pick;"
        " rehearse every round",
    )


def _too_short(run: Run) -> str | None:
    """Returns why the run's length isn't the program's, if the program is known to go on."""
    seen = runs.provenance(run).next_round
    least_rounds = seen.least_rounds if seen else run.rounds + run.stopped
    if run.rounds >= least_rounds:
        return None
    opening = f"it is of {units.plural(run.rounds, 'round')}, but the program runs"
    if run.planned_rounds:
        return f"{opening} {least_rounds:,}; raise rounds, or in a budget or a sweep leave it out"
    return f"{opening} at least {least_rounds:,}; give the length of the run as rounds"
