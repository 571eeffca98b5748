"""What `get_ipython()` returns. It runs the magics that change Python's state, and skips others."""

import os
import sys
import types
from typing import Any

from fedcount._rehearsal import after_import
from fedcount._rehearsal.notebook import magics
from fedcount._rehearsal.notebook.kernel import Kernel
from fedcount._rehearsal.session import Session


class ZMQInteractiveShell(Kernel):
    """A stand-in for Jupyter's shell, with its name and methods, as notebooks test for those."""

    def __init__(self, session: Session, namespace: dict[str, Any]) -> None:
        super().__init__(session, namespace)
        self.config: dict[str, Any] = {"IPKernelApp": {}}
        namespace.update(get_ipython=self.get_ipython, display=_display)
        self._magics = magics.Magics(self, session)
        after_import.call(("IPython",).__contains__, self._answer_for)

    def get_ipython(self) -> "ZMQInteractiveShell":
        return self

    def run_line_magic(self, name: str, line: str) -> Any:
        if name not in magics.OF_A_LINE:
            return self.skip(f"%{name}")
        return magics.OF_A_LINE[name](self._magics, self.var_expand(line).strip())

    def run_cell_magic(self, name: str, line: str, cell: str) -> Any:
        if name not in magics.OF_A_CELL:
            return self.skip(f"%%{name}")
        return magics.OF_A_CELL[name](self._magics, self.var_expand(line).strip(), cell)

    def magic(self, line: str) -> Any:
        name, _, rest = line.lstrip("%").partition(" ")
        return self.run_line_magic(name, rest)

    def run_unless_hidden(self, name: str, line: str) -> bool:
        """Runs a magic that lacks its percent sign. Returns False if a variable has its name."""
        if name in self.user_ns:
            return False
        self.run_line_magic(name, line)
        return True

    def system(self, command: str) -> None:
        """Skips a shell line, which would install or download, and gives Python nothing."""
        program = next((word for word in command.split() if "=" not in word), "")
        self.skip(f"!{os.path.basename(program)}")

    def getoutput(self, command: str) -> Any:
        """Runs the shell line of `x = !ls`."""
        return self._magics.output_of(self.var_expand(command))

    def captured(self) -> types.SimpleNamespace:
        """Returns what `%%capture NAME` binds. The output isn't kept."""
        return types.SimpleNamespace(stdout="", stderr="", outputs=[], show=_display)

    def _answer_for(self, ipython: types.ModuleType) -> None:
        """Makes `get_ipython` return this shell to the program, but not to libraries."""
        original = getattr(ipython, "get_ipython", lambda: None)

        def get_ipython() -> Any:
            return self if self._is_own(sys._getframe(1).f_code.co_filename) else original()

        vars(ipython)["get_ipython"] = get_ipython


def _display(*values: Any, **options: Any) -> None:
    print(*values)
