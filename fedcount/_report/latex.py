"""Tables as LaTeX, for the package booktabs. A user's text stays text."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from fedcount._core.text import visible
from fedcount._report import latex_layout
from fedcount._report.table import Table

# pdfLaTeX stops at these unless they are set as mathematics, and names such as "DP, ε=1" have them.
_GREEK = (
    "α alpha β beta γ gamma δ delta ε varepsilon ϵ epsilon ζ zeta η eta θ theta ι iota κ kappa"
    " λ lambda μ mu ν nu ξ xi π pi ρ rho ς varsigma σ sigma τ tau υ upsilon φ varphi ϕ phi χ chi"
    " ψ psi ω omega Γ Gamma Δ Delta Θ Theta Λ Lambda Ξ Xi Π Pi Σ Sigma Φ Phi Ψ Psi Ω Omega"
)
_SIGNS = "≥ geq ≤ leq ≈ approx ≠ neq × times ± pm ∞ infty → rightarrow ← leftarrow ℓ ell ∇ nabla"
_ESCAPES = str.maketrans(
    {
        **{sign: rf"$\{name}$" for sign, name in re.findall(r"(\S) (\w+)", f"{_GREEK} {_SIGNS}")},
        **{sign: rf"\textsubscript{{{digit}}}" for digit, sign in enumerate("₀₁₂₃₄₅₆₇₈₉")},
        **{sign: rf"\textsuperscript{{{digit}}}" for digit, sign in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
        **{sign: "\\" + sign for sign in "#$%&_{}"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "−": "$-$",
        "⁻": r"\textsuperscript{$-$}",
        "█": r"\rule{0.4em}{1.4ex}",
    }
)
# TeX would join these pairs into a dash or a quotation mark.
_LIGATURE = re.compile(r"([-',])(?=\1)")
_LONGEST_WORD = 10
_PIECE = re.compile(rf"[^/_.,-]{{0,{_LONGEST_WORD}}}[/_.,-]|.{{1,{_LONGEST_WORD - 4}}}")


class Footnote(str):
    """A note that LaTeX prints under its table, as the figures would mislead without it.

    Other notes become comments. Every other form shows both kinds alike.
    """

    __slots__ = ()


def as_latex(tables: Iterable[Table]) -> str:
    """Writes a `tabular` for each table. Titles and notes are comments, to make a caption of."""
    parts = (part for table in tables for part in latex_layout.in_parts(table))
    return "\n\n".join(filter(None, ("\n".join(_lines(part)) for part in parts)))


def _comments(texts: Iterable[str]) -> list[str]:
    # TeX reads ^^M as the end of a line.
    return [f"% {visible(text).replace('^', '^ ')}" for text in texts if text]


def _lines(table: Table) -> Iterator[str]:
    footnotes = [note for note in table.notes if isinstance(note, Footnote)]
    comments = _comments(text for text in (table.title, *table.notes) if text not in footnotes)
    if not table.columns:
        yield from comments
        yield from map(_cell, footnotes)
        return
    layout = latex_layout.of(table)
    alignments = ["r" if column.is_number else "l" for column in table.columns]
    columns = "".join(alignments)
    if layout.is_tight:
        columns = "@{}" + rf"@{{\hspace{{{latex_layout.TIGHT_GAP}pt}}}}".join(alignments) + "@{}"
    yield rf"\begin{{tabular}}{{{columns}}}"
    yield r"\toprule"
    for headings in layout.headings:
        yield _row(map(_cell, headings))
    for rows in filter(None, (table.rows, table.totals)):
        yield r"\midrule"
        yield from (_row(map(_cell_within, row, layout.widths)) for row in rows)
    yield r"\bottomrule"
    for note in footnotes:
        box = _box(rf"\footnotesize {_breakable(note)}", layout.footnote_width)
        margin = "@{}l@{}" if layout.is_tight else "l"
        yield rf"\multicolumn{{{len(alignments)}}}{{{margin}}}{{{box}}} \\"
    # After the end, a comment would swallow whatever the user puts next on its line.
    yield from comments
    yield r"\end{tabular}"


def _row(cells: Iterable[str]) -> str:
    line = " & ".join(cells)
    # The line before would take a leading [ or * for its own argument.
    return ("{}" if line.startswith(("[", "*")) else "") + line + r" \\"


def _cell_within(text: str, width: float) -> str:
    """Writes a cell, on several lines if it is wider than its column."""
    return _cell(text) if latex_layout.width_of(text) <= width else _box(_breakable(text), width)


def _box(content: str, width: float) -> str:
    return rf"\parbox[t]{{{int(width)}pt}}{{\raggedright {content}\strut}}"


def _breakable(text: str) -> str:
    """Escapes text, and lets a line end inside each long word, such as a path."""
    words = []
    for word in unicodedata.normalize("NFC", visible(text)).split():
        pieces = _PIECE.findall(word) if len(word) > _LONGEST_WORD else [word]
        words.append(r"\allowbreak{}".join(map(_cell, pieces)))
    return (r"\hangindent=2em\quad " if text.startswith("  ") else "") + " ".join(words)


def _cell(text: str) -> str:
    plain = unicodedata.normalize("NFC", visible(text).strip())
    escaped = _LIGATURE.sub(r"\1{}", plain.translate(_ESCAPES))
    return rf"\quad {escaped}" if text.startswith("  ") else escaped
