"""Reads from the app's syntax what a statement is for: an update, a guard, a running total."""

import ast
from collections.abc import Iterator

_LOGGING_CALLS = frozenset("print log debug info warn warning error set_postfix add_scalar".split())


def called_name(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def refuses(block: list[ast.stmt]) -> bool:
    """Whether it ends by raising an error, and not one that only ends a loop."""
    raised = block[-1].exc if block and isinstance(block[-1], ast.Raise) else None
    name = ast.unparse(raised).partition("(")[0] if raised else ""
    return name.endswith(("Error", "Exception")) and name != "IndexError"


def ends(node: ast.AST, flags: set[str]) -> bool:
    sets_flag = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id in flags
    return sets_flag or isinstance(node, ast.Break | ast.Return)


def is_logging_call(statement: ast.stmt) -> bool:
    call = statement.value if isinstance(statement, ast.Expr) else None
    return isinstance(call, ast.Call) and called_name(call) in _LOGGING_CALLS


def terms(test: ast.AST | None) -> Iterator[ast.AST]:
    if isinstance(test, ast.BoolOp):
        for value in test.values:
            yield from terms(value)
    elif isinstance(test, ast.UnaryOp):
        yield from terms(test.operand)
    elif test is not None:
        yield test


def is_scaled(node: ast.expr) -> bool:
    """Whether it reads like `rate * gradient`, perhaps with more factors after it."""
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div | ast.MatMult):
        node = node.left
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)


def is_update_of(target: ast.expr, value: ast.BinOp) -> bool:
    """Whether it reads like `w = w + step` or `v = momentum * v + step`."""
    left = value.left
    factors = [left.left, left.right] if isinstance(left, ast.BinOp) and is_scaled(left) else []
    same = ast.unparse(target) in map(ast.unparse, [left, *factors])
    return same and isinstance(value.op, ast.Add | ast.Sub)


def carried(loop: ast.For) -> set[str]:
    """What a loop adds to and doesn't make anew in each turn."""
    added: list[ast.expr] = []
    made = [loop.target]
    for node in (part for statement in loop.body for part in ast.walk(statement)):
        if isinstance(node, ast.AugAssign):
            added.append(node.target)
        elif isinstance(node, ast.Assign):
            if isinstance(node.value, ast.BinOp) and is_update_of(node.targets[0], node.value):
                added.append(node.targets[0])
            else:
                made += node.targets
        elif isinstance(node, ast.For | ast.AnnAssign | ast.comprehension):
            made.append(node.target)
    names = [part for target in made for part in ast.walk(target) if isinstance(part, ast.Name)]
    fresh = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return {
        ast.unparse(target)
        for target in added
        if not any(
            isinstance(part, ast.Call) or getattr(part, "id", None) in fresh
            for part in ast.walk(target)
        )
    }
