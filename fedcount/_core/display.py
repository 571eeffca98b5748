"""Lets a value print itself."""

from types import ModuleType


def report() -> ModuleType:
    from fedcount._report import values

    return values


class Displayed:
    """A value that shows itself: `print` gives the whole table, and a prompt a short one."""

    __slots__ = ()

    def __str__(self) -> str:
        return str(report().as_text(self, short=False))

    def __repr__(self) -> str:
        return str(report().as_text(self, short=True))

    def _repr_html_(self) -> str:
        return str(report().as_html(self))

    def to_markdown(self) -> str:
        """Returns what the command prints with `--markdown`."""
        return str(report().as_markdown(self))

    def to_latex(self) -> str:
        """Returns what the command prints with `--latex`, which needs the package booktabs."""
        return str(report().as_latex(self))

    def to_csv(self) -> str:
        """Returns what the command prints with `--csv`."""
        return str(report().as_csv(self))
