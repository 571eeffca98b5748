"""Finds the tensors in what a pickle holds, under the paths that the live objects have."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from fedcount._core import limits
from fedcount._core.errors import some
from fedcount._core.tensor import Role, Tensor, with_recorded_size
from fedcount._formats.pytorch import modules, tensors
from fedcount._formats.pytorch.pickles import Call, Key, Loaded, Name
from fedcount._formats.pytorch.tensors import Saved
from fedcount._roles import pytorch as rules
from fedcount._roles import sharding
from fedcount._roles.packing import subclasses
from fedcount._signatures import walk

# TorchScript writes a list or a dict as a call that gives it a type.
_TYPE_TAGS = "torch.jit._pickle"
_CONTAINER_MODULES = ("builtins", "__builtin__", "collections", "numpy")


class Listing(NamedTuple):
    """A file's tensors.

    `missing` says why it holds only a part of its model, if it does. `experts` is how many of
    DeepSpeed's experts each layer keeps in other files.
    """

    tensors: list[Tensor]
    saved: list[Saved]
    warnings: list[str]
    is_module: bool
    missing: str
    experts: list[int]


class _Part(NamedTuple):
    """A value under a name, and what its holder says of the tensors in it."""

    name: str | None
    value: Any
    role: Role | None = "model"
    trainable: bool | None = None


class _Found(NamedTuple):
    path: str
    saved: Saved
    role: Role
    trainable: bool | None

    def tensor(self) -> Tensor:
        path, saved, role, trainable = self
        tensor = Tensor(path, saved.shape, saved.dtype, role=role, trainable=trainable)
        return tensor if saved.size is None else with_recorded_size(tensor, saved.size, tensor.bits)


class _Holder(NamedTuple):
    """What is known of a value that may hold tensors."""

    is_state_dict: bool
    is_unknown: bool


def listing(
    loaded: Loaded, constants: Loaded | None, classes: Mapping[Name, modules.ScriptClass]
) -> Listing:
    finder = _Finder(loaded.steps + (constants.steps if constants else 0), classes)
    finder.search(_Part(None, loaded.value))
    if constants and isinstance(constants.value, tuple):
        is_frozen = not finder.found
        for at, constant in enumerate(constants.value):
            tensor = tensors.saved(constant)
            role = rules.role_of_constant(tensor.dtype, tensor.shape) if tensor else "model"
            finder.search(_Part(f"CONSTANTS.c{at}", constant, role if is_frozen else None, False))
    saved = [one.saved for one in finder.found]
    ties = [one.tie for one in saved]
    found, warnings = rules.revised(
        [one.tensor() for one in finder.found], ties, finder.state_dicts
    )
    is_module = _is_state_dict(loaded.value) or finder.modules.is_module(loaded.value)
    # TorchScript's state_dict() leaves out frozen and packed weights.
    if constants and any(t.path.startswith("CONSTANTS.") or t.dtype[:1] == "q" for t in found):
        is_module = False
    warnings = [*finder.warnings(), *warnings]
    return Listing(found, saved, warnings, is_module, finder.missing, finder.experts)


class _Finder:
    def __init__(self, steps: int, classes: Mapping[Name, modules.ScriptClass]) -> None:
        self.found: list[_Found] = []
        self.missing = ""
        self.experts: list[int] = []
        self.state_dicts: set[str] = set()
        self.modules = modules.Modules(classes, self._charge)
        # Each part took a step to make, so a walk needs more only where parts are shared.
        self._repeats = -2 * steps
        self._characters = 0
        self._attributes: list[tuple[str, Saved]] = []
        self._plain: list[str] = []
        self._unknown: dict[str, None] = {}
        self._has_fresh_optimizer = False
        # Each value is looked into once, so that meeting it again costs little.
        self._known: dict[int, tuple[Any, Saved | _Holder | None]] = {}

    def search(self, root: _Part) -> None:
        closed: set[int] = set()  # Being walked, or not to be walked again.
        stack: list[tuple[Iterator[_Part], str, Any, int]] = [(iter([root]), "", None, 0)]
        while stack:
            parts, prefix, holder, before = stack[-1]
            for part in parts:
                self._charge(1)
                path, kind = self._path(prefix, part.name), self._kind(part.value)
                if isinstance(kind, Saved):
                    self._add(path, kind, part)
                elif kind is not None:
                    if id(part.value) not in closed:
                        closed.add(id(part.value))
                        if kind.is_state_dict:
                            self.state_dicts.add(path)
                        limits.TYPE_DEPTH.check(len(stack))
                        stack.append((iter(self._parts(part)), path, part.value, self._count()))
                        break
                elif isinstance(part.value, int | float | str | bytes) and part.trainable is None:
                    self._plain.append(path or walk.LONE_PATH)
            else:
                stack.pop()
                if isinstance(kind := self._kind(holder), _Holder) and self._count() > before:
                    if kind.is_unknown:
                        self._unknown[f"{holder.callee.module}.{holder.callee.name}"] = None
                    else:
                        closed.remove(id(holder))

    def _kind(self, value: Any) -> Saved | _Holder | None:
        if known := self._known.get(id(value)):
            return known[1]
        kind: Saved | _Holder | None = tensors.saved(value)
        if kind is None and tensors.may_hold_one(value):
            is_state_dict = _is_state_dict(value) or self.modules.is_module(value)
            kind = _Holder(is_state_dict, self._is_unknown(value))
        if kind is not None:
            self._known[id(value)] = value, kind  # The value keeps its id from being reused.
        return kind

    def warnings(self) -> Iterator[str]:
        if self._plain:
            yield walk.left_out(self._plain)
        if self._has_fresh_optimizer:
            yield rules.NO_STATE_YET
        if self._unknown:
            yield (
                f"the tensors inside {some([*self._unknown], 3)} are counted as they were"
                " saved, as no class that a file names is imported"
            )
        ties = {one.saved.tie for one in self.found}
        if paths := [path for path, saved in self._attributes if saved.tie not in ties]:
            yield f"left out, as it is no parameter or buffer of its module: {some(paths)}"
        if any(one.saved.is_subclass for one in self.found):
            yield rules.SUBCLASS

    def _count(self) -> int:
        return len(self.found) + len(self._attributes)

    def _charge(self, steps: int) -> None:
        self._repeats += steps
        if self._repeats > limits.PICKLE_REPEATS.most:
            raise limits.PICKLE_REPEATS.error()

    def _path(self, prefix: str, name: str | None) -> str:
        path = prefix if name is None else f"{prefix}/{name}" if prefix else name
        self._characters += len(path)
        limits.PATH_CHARACTERS.check(self._characters)
        return path

    def _add(self, path: str, saved: Saved, part: _Part) -> None:
        limits.TENSORS.check(self._count() + 1)
        self._charge(len(saved.shape or ()) // 4)
        if part.role is None:
            self._attributes.append((path or walk.LONE_PATH, saved))
            return
        trainable = part.trainable
        if trainable is None and part.role == "model" and saved.is_parameter:
            trainable = saved.requires_grad
        saved, scales = self._quantized(saved) if saved.is_subclass else (saved, {})
        self.found.append(_Found(path or walk.LONE_PATH, saved, part.role, trainable))
        for name in sorted(scales):
            role: Role = "buffer" if part.role == "model" else part.role
            flag = trainable and False
            self.found.append(_Found(self._path(path, name), scales[name], role, flag))

    def _quantized(self, whole: Saved) -> tuple[Saved, dict[str, Saved]]:
        """Returns a subclass as the quantized weight that it holds, and that weight's scales."""
        inner = tensors.inner_tensors(whole, self._charge)
        sizes = {key: _Found(key, one, "model", None).tensor() for key, one in inner.items()}
        if not (found := subclasses.in_subclass(whole.shape, whole.dtype, sizes)):
            return whole, {}
        key, shape, dtype = found
        data = inner.pop(key)
        view = data.view if dtype == data.dtype and shape is not None else None
        return Saved(dtype, shape, data.tie, view, size=sizes[key].bytes), inner

    def _is_unknown(self, value: Any) -> bool:
        """Whether `value` is an object of a class that fedcount has no rule for.

        Such objects may all point at each other, so each is walked only once.
        """
        return (
            isinstance(value, Call)
            and value.entries is None
            and value.items is None
            and value.callee.module.partition(".")[0] not in _CONTAINER_MODULES
            and value.callee.module != _TYPE_TAGS
            and modules.packed_state(value) is None
            and not self.modules.is_module(value)
            and not (isinstance(value.state, dict) and rules.is_optimizer_state(value.state))
        )

    def _parts(self, whole: _Part) -> Iterable[_Part]:
        value = whole.value
        if self.modules.is_module(value):
            members = self.modules.members(value)
            return (_Part(m.key, m.value, whole.role and m.role, m.trainable) for m in members)
        named = tensors.entries(value)
        if named is None and isinstance(value, Call):
            if (state := modules.packed_state(value)) is not None:
                return [whole._replace(name=None, value=state)]
            if value.callee.module == _TYPE_TAGS:
                return [whole._replace(name=None, value=one) for one in value.arguments[:1]]
            inner = (value.arguments, value.items, value.state)
            return [whole._replace(name=None, value=one) for one in inner if one]
        if named is None:
            return (_Part(str(at), item, *whole[2:]) for at, item in enumerate(value))
        self.missing = self.missing or sharding.why_partial(named)
        if sharding.is_deepspeed_checkpoint(named):
            return self._deepspeed_checkpoint(named, whole)
        if rules.is_optimizer_state(named):
            named = self._optimizer_state(named)
            whole = whole._replace(role=whole.role and "optimizer")
        return (
            _Part(_name(key, at), item, *whole[2:]) for at, (key, item) in enumerate(named.items())
        )

    def _deepspeed_checkpoint(self, named: dict[Any, Any], whole: _Part) -> Iterator[_Part]:
        """Gives the empty tensors under "module" the shapes that are listed beside it."""
        declared = sharding.declared_in(named, tensors.entries)
        module = dict(tensors.entries(named["module"]) or {})
        self._charge(len(declared) + len(module))
        self.experts = sharding.experts_left_out(named, module)
        for key, value in module.items():
            if key in declared and (empty := tensors.saved(value)) and empty.shape == (0,):
                shape, original = declared[key]
                module[key] = Saved(empty.dtype, tensors.sizes(shape), original)
        state_dict = Call(Name("collections", "OrderedDict"), (), {"_metadata": {}}, None, module)
        for at, (key, item) in enumerate((named | {"module": state_dict}).items()):
            role = whole.role and "duplicate" if key == sharding.SHARES else whole.role
            yield _Part(_name(key, at), item, role, whole.trainable)

    def _optimizer_state(self, named: dict[Any, Any]) -> dict[Any, Any]:
        """Returns an optimizer's state with each weight replaced by its number.

        An optimizer that was saved whole has weights where its `state_dict` has numbers.
        """
        groups, slots = named["param_groups"], tensors.entries(named["state"]) or {}
        if tensors.entries(named["state"]) == {}:
            self._has_fresh_optimizer = True
            return {}
        self._charge(len(named) + len(slots))
        if not isinstance(groups, list):
            return named
        self._charge(len(groups))
        numbers: dict[int, int] = {}
        settings = []
        for group in filter(None, map(tensors.entries, groups)):
            weights = group.get("params")
            weights = weights if isinstance(weights, list) else []
            self._charge(len(group) + len(weights))
            places = [numbers.setdefault(id(weight), len(numbers)) for weight in weights]
            settings.append(group | {"params": places})
        state = {
            numbers.get(id(key.value), key) if isinstance(key, Key) else key: item
            for key, item in slots.items()
        }
        return named | {"state": state if slots else named["state"], "param_groups": settings}


def _is_state_dict(value: Any) -> bool:
    return isinstance(value, Call) and isinstance(value.state, dict) and "_metadata" in value.state


def _name(key: Any, position: int) -> str:
    if not isinstance(key, Key):
        return str(key) or str(position)
    items = key.value if isinstance(key.value, tuple) else (key.value,)
    is_plain = len(items) <= 8 and all(
        isinstance(item, int | float | None) or (isinstance(item, str) and len(item) < 256)
        for item in items
    )
    return str(key.value) if is_plain else str(position)
