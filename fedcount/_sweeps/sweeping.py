"""Tries a source under each setting, and returns the `Comparison`."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from fedcount._comparing.comparison import Comparison, parsed_scale
from fedcount._comparing.trials import SizeLimit, Trial
from fedcount._core.errors import FedcountError, WrongKindError, type_name
from fedcount._sweeps import search, settings, targets, verdicts
from fedcount._sweeps.settings import Settings, Varied

# Is called with what is being tried, in words, and the share of the trials that is done.
Progress = Callable[[str, float], None]


def sweep(
    source: Any,
    vary: Mapping[str, Any],
    *,
    max_up: int | str | None = None,
    max_down: int | str | None = None,
    max_total: int | str | None = None,
    **options: Any,
) -> Comparison:
    """Compares one source under many settings, or finds the largest setting that fits a limit.

        >>> def process(size):
        ...     return fedcount.payload(tff.aggregators.SumFactory(), f"float32[{size}]")
        >>> fedcount.sweep(process, {"size": range(1, 100)}, max_up="50 B").largest
        {'size': 12}

    Args:
      source: A Flower program, as `rehearse` takes it. Or a function, live or as
        "file.py:name", that builds what `payload` or `compare` takes.
      vary: A dict from each key to its values. A key is one of an app's run config, `{KEY}` in
        a script's `args` or `client`, or a keyword argument of the function. Every combination
        is tried, except that with a limit a `range` is searched by bisection.
      max_up, max_down: Limits on one client's round, in bytes or as text such as "2 MB".
      max_total: A limit on the whole run.
      **options: Those of `rehearse` for a program, and those of `payload` for a function, with
        `include` and `exclude`. Also `clients`, `rounds`, `uplink` and `downlink` as for
        `compare`, and `packed=True` to hold packed bytes to the limits.

    Returns:
      A `Comparison` with `settings`, `fits` and `largest`. A setting that fails doesn't raise,
      but is in its `errors`.

    Raises:
      FedcountError: If nothing uses a key, or there are more than 1,000 combinations.
    """
    limits = {"max_up": max_up, "max_down": max_down, "max_total": max_total}
    return run(source, vary, limits, options, lambda text, share: None)


def run(
    source: Any,
    vary: Mapping[str, Any],
    given_limits: Mapping[str, object],
    given_options: Mapping[str, Any],
    progress: Progress,
) -> Comparison:
    """Is `sweep`. What can be refused without a trial is, as one may take minutes."""
    varied, options = settings.varied(vary), dict(given_options)
    is_function = targets.is_function(source)
    if not isinstance(packed := options.pop("packed", False), bool):
        raise WrongKindError(f"packed must be True or False, not {type_name(packed)}")
    limits = verdicts.limits_of(given_limits, packed)
    # A program has its own clients and rounds.
    of_scale = ("clients", "rounds", "uplink", "downlink")[0 if is_function else 2 :]
    scaled = {key: options.pop(key, None) for key in of_scale}
    scale = parsed_scale(**{"clients": None, "rounds": None} | scaled)
    if "clients" in options:
        raise FedcountError("a Flower program has its own clients; give their number as nodes")
    searched = _searched_key(varied, limits)
    listed = [] if searched else list(settings.combinations(varied))
    expected = (settings.length(varied[searched]) - 1).bit_length() + 2 if searched else len(listed)
    namer = settings.Namer()
    started: list[str] = []

    def show(stage: str = "") -> None:
        count = max(expected, len(started))
        text = f"{started[-1]}, {len(started):,} of {'about ' if searched else ''}{count:,}{stage}"
        progress(text, (len(started) - 1) / count)

    def attempt(chosen: Settings) -> verdicts.Outcome:
        trial = Trial(namer.name(chosen), {key: one.value for key, one in chosen.items()})
        started.append(trial.name)
        show()
        try:
            return verdicts.judged(trial, value_of(chosen), limits, scale)
        except targets.Failure as failure:
            return verdicts.judged(trial._replace(error=str(failure)), None, limits, scale)

    def attempt_place(at: int) -> verdicts.Outcome:
        places = {key: values[at if key == searched else 0] for key, values in varied.items()}
        return attempt({key: settings.as_value(value) for key, value in places.items()})

    with (
        contextlib.nullcontext(targets.of_function(source, varied, options))
        if is_function
        else targets.of_program(
            source, varied, options, lambda number, _: show(f", round {number:,}" if number else "")
        )
    ) as value_of:
        if searched:
            outcomes = search.search(settings.length(varied[searched]), attempt_place)
            swept = verdicts.of_search(outcomes, limits, searched)
        else:
            outcomes = list(map(attempt, listed))
            swept = verdicts.of_list(outcomes, limits)
    entries = {one.trial.name: one.value for one in outcomes if one.value is not None}
    return Comparison(entries, **scaled, _swept=swept)


def _searched_key(varied: Varied, limits: tuple[SizeLimit, ...]) -> str | None:
    """Returns the key whose range is searched, and puts that range in rising order."""
    several = [key for key, values in varied.items() if settings.length(values) > 1]
    ranges = [key for key in several if isinstance(varied[key], range)]
    if not (limits and ranges):
        return None
    if len(several) > 1:
        raise FedcountError(
            f"a limit searches the range of {ranges[0]}, so each other key takes one value; to try"
            " every combination, list the values with commas"
        )
    values = varied[ranges[0]]
    if isinstance(values, range) and values.step < 0:
        varied[ranges[0]] = values[::-1]
    return ranges[0]
