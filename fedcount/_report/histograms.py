"""A histogram as a table of bars."""

from fedcount._analysis.histogram import Histogram
from fedcount._core import units
from fedcount._report.table import Column, Table, numbers

_BAR_WIDTH = 40


def tables(histogram: Histogram, title: str) -> list[Table]:
    tallest = max(histogram.counts) or 1
    edges = _edges(histogram.edges)
    rows = [
        # A bin that holds anything gets a mark.
        [edges[at], edges[at + 1], units.count(count), "█" * -(-count * _BAR_WIDTH // tallest)]
        for at, count in enumerate(histogram.counts)
    ]
    return [
        Table(title, [*numbers("from", "to", "count"), Column("")], rows, notes=caption(histogram))
    ]


def caption(histogram: Histogram) -> list[str]:
    low, high = histogram.percentiles
    left_out = {
        "below": histogram.below,
        "above": histogram.above,
        "NaN": histogram.nan,
        "infinite": histogram.infinite,
    }
    lines = [
        f"{units.plural(histogram.elements, 'value')} in"
        f" {units.plural(histogram.tensors, 'tensor')},"
        f" drawn from percentile {low:g} to {high:g}."
    ]
    if any(left_out.values()):
        lines.append(
            f"Not drawn: {', '.join(f'{n:,} {what}' for what, n in left_out.items() if n)}."
        )
    return lines


def _edges(edges: list[float]) -> list[str]:
    """Writes as few digits as tell them apart."""
    is_plain = 1e-3 <= max(abs(edges[0]), abs(edges[-1])) < 1e6
    for digits in range(3, 18):
        written = [f"{edge:.{digits}{'f' if is_plain else 'e'}}" for edge in edges]
        if len(set(written)) == len(written):
            break
    return written
