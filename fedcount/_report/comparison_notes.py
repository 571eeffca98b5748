"""The notes under a comparison's table. Each stands once, whatever number of rows it is about."""

import collections
from collections.abc import Collection, Iterator, Mapping

from fedcount._comparing import figures
from fedcount._comparing.comparison import (
    Comparison,
    by_text,
    extent,
    models,
    runs_in,
    scale_of,
    senders,
)
from fedcount._core import run as runs
from fedcount._core import units
from fedcount._core.errors import some
from fedcount._core.inventory import has_exact_bytes
from fedcount._core.payload import DIRECTIONS
from fedcount._core.run import Run
from fedcount._core.tensor import MODEL_ROLES
from fedcount._core.traffic import Scale, Scope
from fedcount._report.comparison_columns import Kind

# A row's name, and a sentence with a place for the names of all the rows that it holds for.
_Remark = tuple[str, str]


def of_models(comparison: Comparison) -> Iterator[str]:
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
    scopes = {kind.scope for kind in kinds.values()}
    if runs_in(comparison):
        has_clients = not {"clients", "clients_per_round"}.isdisjoint(kinds)
        if any(scopes) and not (has_clients and "rounds" in kinds):
            yield _extents(comparison)
        if None in scopes:
            yield "A run's down and up are the most that any client moved in any round."
        if {"server_per_round", "client_per_run"} & scopes:
            yield "A run's total is of its own heaviest round, or its own heaviest client."
    yield from _joined(comparison, list(_row_remarks(comparison, kinds, scopes)))
    yield from _column_notes(comparison, kinds)


def _joined(comparison: Comparison, remarks: list[_Remark]) -> Iterator[str]:
    return (text.replace("{}", names, 1) for text, names in by_text(comparison, remarks).items())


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
            texts += _why_no_product(value, "clients_per_round" in columns)
        if any(key.endswith("wire") for key in columns) and not figures.wire(value, *DIRECTIONS):
            texts.append(
                "The serialized size of {} is unknown: only a Flower run with its data has one."
            )
        if paths := list(dict.fromkeys(one.path for one in figures.one_round(value).assumed)):
            texts.append(f"The figures of {{}} rest on assumed sizes of {some(paths)}.")
        yield from ((name, text) for text in texts)


def _of_length(run: Run) -> Iterator[str]:
    rounds = units.plural(run.rounds, "round")
    if runs.is_projected(run):
        yield (
            f"The total of {{}} is projected (≈): {run.rehearsed_rounds:,} of {rounds} ran, and the"
            " rest are taken to be like the last."
        )
    if run.stopped:
        yield f"The run of {{}} was stopped after {rounds}, and has more."


def _why_no_product(run: Run, shows_clients_per_round: bool) -> Iterator[str]:
    """Says why the whole run isn't one client's round, times the clients, times the rounds."""
    fewest, most = figures.clients_per_round(run, Scale()) or (0, 0)
    if fewest == most < run.clients and not shows_clients_per_round:
        yield f"In {{}}, a round has {most:,} of the {units.plural(run.clients, 'client')}."
    heaviest = figures.of_round(run)["both"].amount
    spans = runs.spans(run)
    in_rounds = {id(sent): sent for span in spans if span.first for _, sent in span.payloads}
    before = [sent for span in spans if not span.first for _, sent in span.payloads]
    causes = {
        "the number of clients differs between rounds": fewest != most,
        "some clients or rounds move less than the heaviest": any(
            figures.of_round(sent)["both"].amount != heaviest for sent in in_rounds.values()
        ),
        "messages before the first round count too": any(
            figures.of_round(sent)["both"].amount for sent in before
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
    if "time" in columns:
        links = {"down": comparison.downlink, "up": comparison.uplink}
        rates = " and ".join(f"{rate} {side}" for side, rate in links.items() if rate)
        yield f"The time is one client's in one round, at {rates}."
