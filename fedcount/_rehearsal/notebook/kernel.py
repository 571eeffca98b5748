"""Runs Python in a notebook's namespace, and names the lines that don't run."""

import ast
import linecache
import re
import sys
import traceback
from typing import Any

from fedcount._core.errors import FedcountError
from fedcount._rehearsal.session import Session
from fedcount._runs import events

# IPython's `$$`, `$name` and `{expression}`.
_FIELD = re.compile(r"\$\$|\{\{|\}\}|\$(?P<name>[\w.]+)|\$?\{(?P<expression>[^{}]+)\}")
_RESULT = "_fedcount_result"


class Kernel:
    """Runs a notebook's cells.

    `user_ns` has the notebook's variables, under the name that IPython gives them.
    """

    def __init__(self, session: Session, namespace: dict[str, Any]) -> None:
        self._session, self.user_ns = session, namespace
        self._loop: Any = None

    def run_cells(self, path: str, cells: dict[int, str]) -> None:
        for number, python in cells.items():
            file = f"{path}:cell {number}"
            linecache.cache[file] = len(python), None, python.splitlines(keepends=True), file
            self.run_python(python, file, self.user_ns)

    def run_python(self, python: str, file: str, namespace: dict[str, Any]) -> None:
        """Runs code that may await at its top level. All such code shares one event loop."""
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if re.search(r"\b(await|async)\b", python) else 0
        if awaited := self._session.run_source(python, file, namespace, flags=flags):
            import asyncio

            self._loop = self._loop or asyncio.new_event_loop()
            self._loop.run_until_complete(awaited)

    def evaluate(self, expression: str) -> Any:
        """Returns an expression's value, as if the program had it where the magic stands."""
        frame = next(one for one, _ in self._stack() if self._is_own(one.f_code.co_filename))
        namespace = self.user_ns | dict(frame.f_locals)
        self._session.run_source(f"{_RESULT} = {expression}", "<magic>", namespace)
        return namespace[_RESULT]

    def var_expand(self, text: str) -> str:
        """Returns a magic's text with Python's values filled in, or as it is if one has none."""

        def value(field: re.Match[str]) -> str:
            if field.lastgroup is None:
                return field[0][0]
            found = self.evaluate(f'f"""{{{field[field.lastgroup]}}}"""')
            if type(found) is not str or self._is_made_up(found):
                raise FedcountError(
                    f"{self._place()} hands a magic {field[0]}, which the data decides; write that"
                    " line in Python, or rehearse with data"
                )
            return found

        try:
            return _FIELD.sub(value, text)
        except FedcountError:
            raise
        except Exception:
            return text

    def skip(self, what: str) -> None:
        """Names the line by its first word alone, as the rest may be a key."""
        text = f"skipped `{what}` at {self._place()}"
        print(f"fedcount: {text}", file=sys.stderr)  # For the case that the program then fails.
        self._session.channel.emit(events.Warned(text))

    def _is_made_up(self, text: str) -> bool:
        if not self._session.hooks:
            return False
        from fedcount._no_data.unknown import TEXT_MARK

        return TEXT_MARK in text

    def _place(self) -> str | None:
        lines = ((frame.f_code.co_filename, number) for frame, number in self._stack())
        return self._session.files.innermost(lines)[0]

    def _is_own(self, file: str) -> bool:
        return self._session.files.is_own(file)

    def _stack(self) -> Any:
        return traceback.walk_stack(sys._getframe())
