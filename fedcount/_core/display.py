"""Lets a value print itself."""

from types import ModuleType


def _report() -> ModuleType:
    from fedcount._report import values

    return values


class Displayed:
    """`print` gives the whole table; a prompt and a notebook give a short one."""

    __slots__ = ()

    def __str__(self) -> str:
        return str(_report().as_text(self, short=False))

    def __repr__(self) -> str:
        return str(_report().as_text(self, short=True))

    def _repr_html_(self) -> str:
        return str(_report().as_html(self))
