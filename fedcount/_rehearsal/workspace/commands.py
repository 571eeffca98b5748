"""Takes a subprocess into the mirror, as far as its folder, environment and command line show."""

import os
import re
import subprocess
from typing import Any

from fedcount._rehearsal.workspace import replacing
from fedcount._rehearsal.workspace.folder import Change
from fedcount._rehearsal.workspace.mirror import Mirror, real_file_of
from fedcount._rehearsal.workspace.python_calls import OWN_WORK, whole

# What may be a path in a command line.
_WORD = re.compile(r"""[^\s'"=<>|;&(),]+""")


class Commands:
    """Takes the subprocesses that the program starts into the mirror.

    `site` is the folder with the module by which a new Python joins the mirror.

    Where the guard sees no system call, each file that a command names is copied first, as it
    would else be written through its proxy.
    """

    def __init__(self, mirror: Mirror, site: str, *, sees_system_calls: bool) -> None:
        self._mirror, self._site, self._sees_system_calls = mirror, site, sees_system_calls

    def install(self) -> None:
        replacing.attribute(subprocess, "Popen.__init__", self._start)
        replacing.everywhere([replacing.Replacement(os.system, self._system)])

    def _system(self, function: Any, /, command: Any) -> Any:
        with OWN_WORK:
            command = self._redirected(command, os.getcwd())
        return function(command)

    def _start(self, function: Any, process: Any, /, args: Any, *rest: Any, **options: Any) -> None:
        given = args
        with OWN_WORK:
            folder = os.getcwd()
            if named := whole(options.get("cwd")):
                folder = options["cwd"] = self._mirror.place_of(self._mirror.path_of(named))
                self._mirror.prepare(folder, Change.ENTER)
            if isinstance(args, str | bytes | os.PathLike):
                args = self._redirected(args, folder)
            else:
                args = [self._redirected(argument, folder) for argument in args]
        options["env"] = self._with_site(options.get("env"))
        function(process, args, *rest, **options)
        process.args = given

    def _with_site(self, given: Any) -> dict[str, str]:
        pairs = (os.environ if given is None else given).items()
        environment = {os.fsdecode(name): os.fsdecode(value) for name, value in pairs}
        paths = [self._site, *environment.get("PYTHONPATH", "").split(os.pathsep)]
        return environment | {"PYTHONPATH": os.pathsep.join(dict.fromkeys(filter(None, paths)))}

    def _redirected(self, argument: Any, folder: str) -> str:
        return _WORD.sub(lambda word: self._word(word[0], folder), os.fsdecode(argument))

    def _word(self, word: str, folder: str) -> str:
        """Returns the word, or the place of an absolute path that leads through a copy."""
        is_absolute = os.path.isabs(word)
        place = self._mirror.top + word if is_absolute else os.path.join(folder, word)
        if os.path.isfile(place) and os.access(place, os.X_OK):
            return word  # A program may look for its own files beside itself.
        if is_absolute and not self._is_to_redirect(word, place):
            return word
        if not self._sees_system_calls:
            self._mirror.copy_along(place, Change.EDIT)
        return place if is_absolute else word

    def _is_to_redirect(self, path: str, place: str) -> bool:
        """Whether the path is in a top folder that has a copy, as /home has and /usr hasn't."""
        top, _, below = path.strip("/").partition("/")
        copy = os.path.join(self._mirror.top, top)
        if not below or not os.path.isdir(copy) or real_file_of(copy):
            return False
        # An unchanged folder is better read where it has no links, if a write to it is seen.
        is_unchanged = self._mirror.path_of(real := os.path.realpath(place)) == real
        is_real = self._mirror.place_of(path) == os.path.normpath(path)
        return not is_real and not (
            self._sees_system_calls and is_unchanged and os.path.isdir(real)
        )
