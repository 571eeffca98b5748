"""Tables as LaTeX, for the package booktabs. A user's text stays text."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from fedcount._core.text import visible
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


def as_latex(tables: Iterable[Table]) -> str:
    """Writes a `tabular` for each table. Titles and notes are comments, to make a caption of."""
    blocks = ("\n".join(_lines(table)) for table in tables)
    return "\n\n".join(filter(None, blocks))


def _comments(texts: Iterable[str]) -> list[str]:
    # TeX reads ^^M as the end of a line.
    return [f"% {visible(text).replace('^', '^ ')}" for text in texts if text]


def _lines(table: Table) -> Iterator[str]:
    comments = _comments([table.title, *table.notes])
    if not table.columns:
        yield from comments
        return
    alignment = "".join("r" if column.is_number else "l" for column in table.columns)
    yield rf"\begin{{tabular}}{{{alignment}}}"
    yield r"\toprule"
    yield _row([column.title for column in table.columns])
    for rows in filter(None, (table.rows, table.totals)):
        yield r"\midrule"
        yield from map(_row, rows)
    yield r"\bottomrule"
    # After the end, a comment would swallow whatever the user puts next on its line.
    yield from comments
    yield r"\end{tabular}"


def _row(cells: Sequence[str]) -> str:
    line = " & ".join(map(_cell, cells))
    # The line before would take a leading [ or * for its own argument.
    return ("{}" if line.startswith(("[", "*")) else "") + line + r" \\"


def _cell(text: str) -> str:
    plain = unicodedata.normalize("NFC", visible(text).strip())
    escaped = _LIGATURE.sub(r"\1{}", plain.translate(_ESCAPES))
    return rf"\quad {escaped}" if text.startswith("  ") else escaped
