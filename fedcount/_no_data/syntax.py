"""What the rewriter reads from the structure of a statement, before it changes that."""

import ast
import collections
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeGuard

# The methods of Python's containers that change their length.
_RESIZING = frozenset("append appendleft extend insert add remove".split())
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_ARE_NO_CALLS = (ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await, ast.comprehension, ast.Starred)


def inside(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yields the nodes and all below them, but for the bodies of functions and classes."""
    waiting = list(nodes)
    while waiting:
        if not isinstance(node := waiting.pop(), _DEFINITIONS):
            yield node
            waiting += ast.iter_child_nodes(node)


def _alterations(node: ast.AST) -> list[ast.AST]:
    """Returns the assignments, assigned names and resizing methods in a node.

    They are kept on each statement, as a long chain of `elif` would be read once for each link.
    """
    if "alterations" not in vars(node):
        found = [node] if _is_alteration(node) else []
        for child in () if isinstance(node, _DEFINITIONS) else ast.iter_child_nodes(node):
            found += _alterations(child)
        if not isinstance(node, ast.stmt):
            return found
        vars(node)["alterations"] = found
    return list(vars(node)["alterations"])


def _is_alteration(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return isinstance(node.ctx, ast.Store)
    if isinstance(node, ast.Assign):
        return _adds_to_its_target(node)
    return isinstance(node, ast.AugAssign) or getattr(node, "attr", None) in _RESIZING


def _read_before_set(statement: ast.stmt, names: set[str], is_loop: bool) -> list[str]:
    """Returns the names whose value from before the statement, or from its last turn, is read."""
    first: dict[tuple[str, bool], tuple[int, int]] = {}
    blocks: Any = statement
    parts = (
        [statement]
        if is_loop
        else [x for x in (*blocks.body, *blocks.orelse) if isinstance(x, ast.Assign)]
    )
    for node in inside(parts) if names else ():
        is_assigning = isinstance(node, ast.Assign | ast.NamedExpr | ast.AnnAssign)
        # An assignment sets its targets at its end, after it has read its value.
        targets = getattr(node, "targets", None) or [getattr(node, "target", node)]
        for name in inside(targets) if is_assigning else [node]:
            if isinstance(name, ast.Name) and name.id in names:
                is_set = isinstance(name.ctx, ast.Store)
                if is_set == is_assigning:
                    place = _end(node)
                    first[name.id, is_set] = min(place, first.get((name.id, is_set), place))
    never = (sys.maxsize, 0)
    return sorted(
        one for one in names if first.get((one, False), never) <= first.get((one, True), (0, 0))
    )


def _end(node: Any) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0


def _adds_to_its_target(node: ast.Assign) -> bool:
    """Whether it has the form of `w = w + step` or `v = momentum * v + step`."""
    value: Any = node.value
    if not isinstance(value, ast.BinOp) or not isinstance(value.op, ast.Add | ast.Sub):
        return False
    left: Any = value.left
    factors = [left.left, left.right] if isinstance(getattr(left, "op", 0), ast.Mult) else []
    return ast.unparse(node.targets[0]) in map(ast.unparse, [left, *factors])


def stored(*nodes: ast.AST) -> list[str]:
    """Returns a name for each time that it is assigned."""
    return [one.id for node in nodes for one in _alterations(node) if isinstance(one, ast.Name)]


class Carried(NamedTuple):
    """A variable whose new value in a statement follows from its old one.

    Attributes:
      is_assigned: Whether the statement assigns it, and doesn't only call a method of it.
      may_grow: Whether it gets longer, if it is a list or a text.
    """

    code: str
    is_assigned: bool
    may_grow: bool


def carried_by(statement: ast.stmt, is_loop: bool) -> list[Carried]:
    """Returns the variables that a statement alters, and doesn't make anew."""
    altered: dict[ast.expr, tuple[bool, bool]] = {}
    for node in _alterations(statement):
        if isinstance(node, ast.AugAssign):
            altered[node.target] = True, is_loop
        elif isinstance(node, ast.Assign):
            altered[node.targets[0]] = True, is_loop
        elif is_loop and isinstance(node, ast.Attribute):
            altered[node.value] = False, True
    fresh = collections.Counter(stored(statement)) - collections.Counter(stored(*altered))
    found = [
        Carried(ast.unparse(target), *ways)
        for target, ways in altered.items()
        if not any(
            isinstance(x, ast.Call) or getattr(x, "id", "") in fresh for x in ast.walk(target)
        )
    ]
    # Any other variable that one turn hands to the next may count them, as in `n = min(n + 1, 9)`.
    own_targets = stored(statement.target) if isinstance(statement, ast.For) else []
    others = {*fresh} - {*own_targets} if is_loop else _assigned_at_once(statement) & {*fresh}
    found += [Carried(name, True, False) for name in _read_before_set(statement, others, is_loop)]
    return list(dict.fromkeys(found))


def _assigned_at_once(branch: Any) -> set[str]:
    return {
        *stored(*(one for one in (*branch.body, *branch.orelse) if isinstance(one, ast.Assign)))
    }


def only_set_in(branch: Any, in_loop: list[str]) -> list[str]:
    """Returns the names that the body of an `if` assigns, and no other part of its loop."""
    names = stored(*(one for one in branch.body if isinstance(one, ast.Assign)))
    return [name for name in dict.fromkeys(names) if names.count(name) == in_loop.count(name)]


def pattern(target: ast.expr) -> Any:
    """Returns `(None, (None, "*"))` for the target `a, (b, *c)`."""
    if isinstance(target, ast.Tuple | ast.List):
        return tuple(map(pattern, target.elts))
    return "*" if isinstance(target, ast.Starred) else None


def raised_at_the_end(block: list[ast.stmt]) -> ast.expr | None:
    """Returns what names the error that a block ends with, if that can be evaluated at no cost."""
    raised = block[-1].exc if block and isinstance(block[-1], ast.Raise) else None
    raised = raised.func if isinstance(raised, ast.Call) else raised
    return raised if raised and not _has_call([raised]) else None


def called_at_the_end(block: list[ast.stmt]) -> ast.expr | None:
    """Returns what names the function that a block calls last, if that is free to evaluate."""
    call = block[-1].value if isinstance(block[-1], ast.Expr) else None
    return call.func if isinstance(call, ast.Call) and not _has_call([call.func]) else None


def may_only_log(node: ast.stmt) -> TypeGuard[ast.If]:
    """Whether it is an `if` with no `else`, in which only a call can have any effect."""
    if not isinstance(node, ast.If) or node.orelse:
        return False
    if not all(isinstance(one, ast.Expr) for one in node.body):
        return False
    # An operand that an earlier one may cut short has to be free of effects.
    test = list(ast.walk(node.test))
    later = [one for part in test if isinstance(part, ast.BoolOp) for one in part.values[1:]]
    is_cut_short = any(isinstance(one, ast.Or | ast.Not) for one in test) and _has_call(later)
    return not is_cut_short and not any(isinstance(one, _ARE_NO_CALLS) for one in ast.walk(node))


def _has_call(nodes: Iterable[ast.AST]) -> bool:
    return any(isinstance(one, ast.Call) for one in inside(nodes))


def lines_of_body(node: ast.Try | ast.With) -> tuple[int, int]:
    return node.lineno, node.body[-1].end_lineno or node.lineno
