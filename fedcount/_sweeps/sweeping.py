"""Tries a source under each setting, and returns the `Comparison`."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from fedcount._comparing.comparison import Comparison
from fedcount._comparing.trials import Trial
from fedcount._core.errors import FedcountError
from fedcount._core.traffic import Scale
from fedcount._sweeps import answers, judging, search, settings, targets
from fedcount._sweeps.answers import Tried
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
    max_client_total: int | str | None = None,
    max_up_elements: int | None = None,
    max_down_elements: int | None = None,
    max_tensor: int | str | None = None,
    max_server_holds: int | str | None = None,
    max_parameters: int | None = None,
    max_bytes: int | str | None = None,
    **options: Any,
) -> Comparison:
    """Compares one source under many settings, or finds the largest setting that fits a limit.

        >>> def process(size):
        ...     return fedcount.payload(tff.aggregators.SumFactory(), f"float32[{size}]")
        >>> fedcount.sweep(process, {"size": range(1, 100)}, max_up="50 B").largest
        {'size': 12}

    Args:
      source: A program, as `rehearse` takes it. Or a function, live or as
        "file.py:name", that builds what `payload` or `compare` takes.
      vary: A dict from each key to its values. A key is one of an app's run config, `{KEY}` in
        a script's `args` or `client`, or a keyword argument of the function. Every combination
        is tried, except that with a limit a `range` is searched by bisection.
      max_up, max_down, max_total, max_client_total, max_up_elements, max_down_elements,
        max_tensor, max_server_holds, max_parameters, max_bytes: Limits, as in a budget.
      **options: Those of `rehearse` for a program, and those of `payload` for a function. Also
        `uplink` and `downlink` as for `compare`, and a budget's `packed` and `wire`.

    Returns:
      A `Comparison` with `settings`, `fits` and `largest`. A setting that fails doesn't raise,
      but is in its `errors`.

    Raises:
      FedcountError: If nothing uses a key, or there are more than 1,000 combinations.
    """
    limits = {key: value for key, value in locals().items() if key in judging.OPTIONS}
    return run(source, vary, limits | options, lambda text, share: None)


def run(
    source: Any, vary: Mapping[str, Any], given: Mapping[str, Any], progress: Progress
) -> Comparison:
    """Does `sweep`, and tells `progress`. It checks what it can before the first trial."""
    varied, is_function = settings.varied(vary), targets.is_function(source)
    if given.get("clients") is not None and not is_function:
        raise FedcountError("a program has its own clients; give their number as nodes")
    # A program's rounds are those of its rehearsal, and multiply nothing.
    of_scale = ("clients", "uplink", "downlink", *(["rounds"] if is_function else []))
    scale: dict[str, Any] = {key: given.get(key) for key in of_scale}
    Scale.of(**scale)
    judge = judging.Judging(given)
    options = {key: value for key, value in given.items() if key not in (*scale, *judging.OPTIONS)}
    searched = _searched_key(varied) if judge.limits else None
    listed = [] if searched else list(settings.combinations(varied))
    expected = (settings.length(varied[searched]) - 1).bit_length() + 2 if searched else len(listed)
    namer = settings.Namer()
    started: list[str] = []

    def show(stage: str = "") -> None:
        count = max(expected, len(started))
        text = f"{started[-1]}, {len(started):,} of {'about ' if searched else ''}{count:,}{stage}"
        progress(text, (len(started) - 1) / count)

    def show_round(number: int, messages: int) -> None:
        show(f", round {number:,}" if number else "")

    def attempt(chosen: Settings) -> Tried:
        trial = Trial(namer.name(chosen), {key: one.value for key, one in chosen.items()})
        started.append(trial.name)
        show()
        try:
            return judge.judged(trial, value_of(chosen))
        except targets.Failure as failure:
            return judge.failed(trial._replace(error=str(failure), details=failure.details))

    def attempt_place(at: int) -> Tried:
        places = {key: values[at if key == searched else 0] for key, values in varied.items()}
        return attempt({key: settings.as_value(value) for key, value in places.items()})

    to_planned = judge.budget.is_on_whole_run
    with (
        contextlib.nullcontext(targets.of_function(source, varied, options))
        if is_function
        else targets.of_program(source, varied, options, show_round, to_planned=to_planned)
    ) as value_of:
        if searched:
            tried = search.search(settings.length(varied[searched]), attempt_place)
            swept = answers.of_search(tried, judge.limits, searched)
        else:
            tried = list(map(attempt, listed))
            swept = answers.of_list(tried, judge.limits)
    swept = swept._replace(warnings=(*judge.check_globs(), *swept.warnings))
    entries = {one.trial.name: one.value for one in tried if one.value is not None}
    return Comparison(entries, **scale, packed=judge.budget.packed, _swept=swept)


def _searched_key(varied: Varied) -> str | None:
    """Returns the key whose range is searched, and puts that range in rising order."""
    several = [key for key, values in varied.items() if settings.length(values) > 1]
    ranges = [key for key in several if isinstance(varied[key], range)]
    if not ranges:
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
