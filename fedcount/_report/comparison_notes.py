"""The notes under a comparison's table. Each stands once, whatever number of rows it is about."""

import collections
from collections.abc import Collection, Iterator, Mapping

from fedcount._comparing import figures
from fedcount._comparing.comparison import (
    Comparison,
    asked_scoring,
    curves_of,
    extent,
    models,
    runs_in,
    scale_of,
    senders,
)
from fedcount._comparing.remarks import by_text
from fedcount._comparing.scores import names as score_names
from fedcount._core import adjusting, units
from fedcount._core import run as runs
from fedcount._core.basis import DECLARED_WIDTH, Basis
from fedcount._core.errors import some
from fedcount._core.inventory import has_exact_bytes
from fedcount._core.payload import DIRECTIONS, Assumption
from fedcount._core.run import Run
from fedcount._core.tensor import MODEL_ROLES
from fedcount._core.traffic import Scale, Scope
from fedcount._report.comparison_kinds import Kind
from fedcount._report.latex import Footnote

# A row's name, and a sentence with a place for the names of all the rows that it holds for.
_Remark = tuple[str, str]
_LIKE_THE_LAST = "the rounds that didn't run are taken to be like the last that did."


def footnotes(comparison: Comparison) -> list[Footnote]:
    """Says what the figures rest on. Every form prints these, LaTeX and charts included."""
    remarks = []
    for name, value in comparison.entries.items():
        if figures.is_predicted(value):
            remarks.append((name, "The sizes of {} are predicted, by a rehearsal without data."))
        assumed = adjusting.assumed_in(value)
        for what, paths in {
            "sizes": [one.path for one in assumed if _has_assumed_size(one)],
            "widths": [one.path for one in assumed if one.bits is not None],
        }.items():
            if paths:
                listing = some(list(dict.fromkeys(paths)), 3)
                remarks.append((name, f"The figures of {{}} rest on assumed {what} of {listing}."))
    notes = list(_joined(comparison, [*remarks, *_score_remarks(comparison)]))
    if scale_of(comparison).basis is Basis.PACKED:
        notes.insert(0, "Sizes are packed bytes." if comparison.packed else DECLARED_WIDTH)
    return list(map(Footnote, notes))


def _score_remarks(comparison: Comparison) -> Iterator[_Remark]:
    """Names each entry's score, where that isn't what the table and the chart call it."""
    if scoring := asked_scoring(comparison):
        for name, scores in scoring.by_entry.items():
            column = score_names.score_in(scores.name or "", name)
            if column and score_names.words(column) != score_names.words(scoring.name):
                yield name, f"The score of {{}} is {column}."


def _has_assumed_size(one: Assumption) -> bool:
    return one.declared != one.shape or one.dtype is not None or one.string_bytes is not None


def of_models(comparison: Comparison) -> Iterator[str]:
    """Says what each model holds beside its parameters."""
    remarks = []
    for name, model in models(comparison).items():
        if buffers := model.where(role="buffer"):
            size = units.size(buffers.bytes, buffers.exact)
            text = f"The bytes of {{}} include {size} of buffers, which are no parameters."
            remarks.append((name, text))
        if rest := model.where(lambda tensor: tensor.role not in MODEL_ROLES):
            size = units.size(rest.bytes, has_exact_bytes(rest))
            remarks.append((name, f"{{}} also holds {size} of optimizer, state or duplicates."))
    return _joined(comparison, remarks)


def of_rounds(comparison: Comparison, kinds: Mapping[str, Kind]) -> Iterator[str]:
    """Explains the columns of rounds and runs that are shown."""
    scopes = {kind.scope for kind in kinds.values() if not kind.is_to_target}
    if runs_in(comparison):
        has_clients = not {"clients", "clients_per_round"}.isdisjoint(kinds)
        if any(scopes) and not (has_clients and "rounds" in kinds):
            yield _extents(comparison)
        if None in scopes:
            has_mean = not {"down_mean", "up_mean"}.isdisjoint(kinds)
            means = "A mean is over every client's every round."
            heaviest = "A run's down and up are the most that any client moved in any round."
            yield f"{heaviest} {means}" if has_mean else heaviest
        if {"server_per_round", "client_per_run"} & scopes:
            yield "A run's total is of its own heaviest round, or its own heaviest client."
    yield from _joined(comparison, list(_row_remarks(comparison, kinds, scopes)))
    if any(kind.is_to_target for kind in kinds.values()):
        yield from _joined(comparison, list(_target_remarks(comparison)))
    yield from _column_notes(comparison, kinds)


def _joined(comparison: Comparison, remarks: list[_Remark]) -> Iterator[str]:
    """Yields each sentence once, with the names of its rows. A `Footnote` stays one."""
    for text, names in by_text(comparison, remarks).items():
        yield type(text)(text.replace("{}", names, 1))


def _extents(comparison: Comparison) -> str:
    """Says what the totals are of, where no column does."""
    extents = [
        (name, extent(value if isinstance(value, Run) else scale_of(comparison)))
        for name, value in senders(comparison).items()
    ]
    if len(alike := by_text(comparison, extents)) == 1:
        return f"Each run has {extents[0][1]}."
    counts = collections.Counter(text for _, text in extents)
    known = [f"{names} {'have' if counts[t] > 1 else 'has'} {t}" for t, names in alike.items() if t]
    return f"The runs differ: {', and '.join(known)}."


def _row_remarks(
    comparison: Comparison, columns: Collection[str], scopes: Collection[Scope | None]
) -> Iterator[_Remark]:
    scale = scale_of(comparison)
    for name, value in senders(comparison).items():
        texts: list[str] = []
        if isinstance(value, Run) and {"client_per_run", "server_per_run"} & set(scopes):
            texts += _of_length(value)
        if "server_per_run" in scopes and not figures.whole_run(value, scale):
            texts.append("The whole run of {} needs the number of clients and rounds.")
        elif "server_per_run" in scopes and None in scopes and isinstance(value, Run):
            texts += _why_no_product(value, scale.basis, "clients_per_round" in columns)
        if any(key.endswith("wire") for key in columns) and not figures.wire(value, *DIRECTIONS):
            texts.append(
                "The serialized size of {} is unknown: only a Flower run with its data has one."
            )
        if any(key.endswith("holds") for key in columns) and figures.one_round(value).held is None:
            texts.append("What is held in {} is unknown: only a round of TFF or DrJAX says.")
        yield from ((name, text) for text in texts)


def _target_remarks(comparison: Comparison) -> Iterator[_Remark]:
    scoring = asked_scoring(comparison)
    assert scoring and scoring.target
    for name, curve in curves_of(comparison).items():
        if curve.reached is None and curve.best is not None:
            best = scoring.target.written(curve.best)
            until = f"by round {curve.points[-1].round:,}"
            yield name, Footnote(f"The best score of {{}} is {best} {until}, short of the target.")
        elif curve.cost is None:
            yield name, "The bytes of {} to the target need the number of clients."
        elif curve.cost.projected:
            yield name, f"The bytes of {{}} to the target are projected (≈): {_LIKE_THE_LAST}"
        elif not curve.cost.exact:
            yield name, "The bytes of {} to the target are a lower bound (≥)."


def _of_length(run: Run) -> Iterator[str]:
    """Says where a run's total isn't of rounds that all ran."""
    ran = f"{units.plural(run.rehearsed_rounds, 'round')} ran"
    if figures.is_projected(run):
        yield (
            f"The total of {{}} is projected (≈): {ran}, and the rest are taken to be like the"
            " last."
        )
    elif runs.is_projected(run):
        yield (
            f"The total of {{}} is a lower bound (≥): {ran}, and the rest are unknown, as the"
            " rounds are not steady."
        )
    if run.stopped:
        rounds = units.plural(run.rounds, "round")
        yield f"The run of {{}} was stopped after {rounds}, and has more."


def _why_no_product(run: Run, basis: Basis, shows_clients_per_round: bool) -> Iterator[str]:
    """Says why the whole run isn't one client's round, times the clients, times the rounds."""
    fewest, most = figures.clients_per_round(run, Scale()) or (0, 0)
    if fewest == most < run.clients and not shows_clients_per_round:
        yield f"In {{}}, a round has {most:,} of the {units.plural(run.clients, 'client')}."
    heaviest = figures.bytes_in(run.heaviest, DIRECTIONS, basis)
    spans = runs.rehearsed_spans(run)
    in_rounds = {id(sent): sent for span in spans if span.first for _, sent in span.payloads}
    before = [sent for span in spans if not span.first for _, sent in span.payloads]
    causes = {
        "the number of clients differs between rounds": fewest != most,
        "some clients or rounds move less than the heaviest": any(
            figures.bytes_in(sent, DIRECTIONS, basis) != heaviest for sent in in_rounds.values()
        ),
        "messages before the first round count too": any(
            figures.bytes_in(sent, DIRECTIONS, basis) for sent in before
        ),
    }
    if found := [cause for cause, holds in causes.items() if holds]:
        yield (
            f"The whole run of {{}} doesn't multiply out, as {', and '.join(found)}. It is the sum"
            " of the messages."
        )


def _column_notes(comparison: Comparison, columns: Collection[str]) -> Iterator[str]:
    if "protocol" in columns and comparison.clients:
        yield (
            "The protocol's cost is an estimate, after Bonawitz et al. 2017, of what one of"
            f" {units.plural(comparison.clients, 'client')} moves both ways for its secure sums,"
            " the masked inputs included. No other column includes it."
            + (" A Flower run's messages hold their own protocol." if runs_in(comparison) else "")
        )
    if "bits_per_parameter" in columns:
        name, first = next(iter(senders(comparison).items()))
        size = figures.model_parameters(first)
        yield (
            f"Bits per parameter are a client's mean upload over the {size:,} parameters of {name}."
            if size
            else f"Bits per parameter need the parameters of {name}, which are unknown."
        )
    if "time" in columns:
        links = {"down": comparison.downlink, "up": comparison.uplink}
        rates = " and ".join(f"{rate} {side}" for side, rate in links.items() if rate)
        yield f"The time is one client's in one round, at {rates}."
