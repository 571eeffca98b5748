"""Rewrites the app's own modules, so that each operation that may meet an unknown goes by a hook.

    loss = criterion(net(x), y)    becomes    loss = call(criterion, call(net, x)(), y)()

`call` only returns what to call, so the caller is still the app's own frame, as `super()`,
`locals()` and loggers expect. Line numbers stay.
"""

import ast
import copy
import itertools
from typing import Any

from fedcount._no_data import idioms
from fedcount._no_data.world import WORLD

HOOKS = "__fedcount__"

# These take the whole of a generator, so it may as well be a list, which shows what it holds.
_CONSUMES = frozenset(
    "sum min max list tuple set dict sorted join extend update Counter OrderedDict".split()
)
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def rewritten(source: str | bytes, filename: str) -> ast.Module:
    tree = _Rewriter(filename).visit(ast.parse(source, filename))
    assert isinstance(tree, ast.Module)
    return ast.fix_missing_locations(tree)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, filename: str) -> None:
        self._filename = filename
        self._numbers = itertools.count()
        self._tests: set[ast.AST] = set()
        self._updates: set[ast.AST] = set()
        self._tries = 0

    def generic_visit(self, node: ast.AST) -> Any:
        for test in [getattr(node, "test", None), *getattr(node, "ifs", ())]:
            self._tests.update(idioms.terms(test))
        # Annotations and patterns aren't run as expressions, and Numba compiles bytecode.
        kept = {
            field: getattr(node, field)
            for field in ("annotation", "returns", "pattern", "type_params")
            if hasattr(node, field)
        }
        decorators = " ".join(map(ast.unparse, getattr(node, "decorator_list", ())))
        if "numba" in decorators or "njit" in decorators:
            return node
        for field in kept:
            setattr(node, field, None)
        super().generic_visit(node)
        for field, value in kept.items():
            setattr(node, field, value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if idioms.called_name(node) in _CONSUMES and node.args:
            first = node.args[0]
            if isinstance(first, ast.GeneratorExp):
                node.args[0] = ast.copy_location(ast.ListComp(first.elt, first.generators), first)
        self.generic_visit(node)
        for argument in node.args:
            if isinstance(argument, ast.Starred):
                argument.value = _hook("spread", node, argument.value)
        for keyword in node.keywords:
            if keyword.arg is None:
                keyword.value = _hook("spread_keywords", node, keyword.value)
        chosen = _hook("call", node, node.func, *node.args)
        chosen.keywords = node.keywords
        return ast.copy_location(ast.Call(chosen, [], []), node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        # Inside a class, Python renames what starts with two underscores.
        if node.attr.startswith("__"):
            return node
        if isinstance(node.ctx, ast.Load):
            return _hook("attribute", node, node.value, ast.Constant(node.attr))
        node.value = _hook("Attributes", node, node.value)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        node.value = _hook("Items", node, node.value)
        return node

    def visit_Assign(self, node: ast.Assign) -> Any:
        value = node.value
        if isinstance(value, ast.BinOp) and idioms.is_update_of(node.targets[0], value):
            self._updates.add(value)
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        update = node in self._updates or (
            isinstance(node.op, ast.Sub) and idioms.is_scaled(node.right)
        )
        self.generic_visit(node)
        return _hook("binary", node, _operator(node.op), node.left, node.right, _flag(update))

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        target, before = node.target, []
        if not isinstance(target, ast.Name):
            before.append(self._keep(target, "value"))
        if isinstance(target, ast.Subscript) and not any(
            isinstance(part, ast.Slice | ast.Starred) for part in ast.walk(target.slice)
        ):
            before.append(self._keep(target, "slice"))
        current = self.visit(_loaded(target))
        value = _hook("in_place", node, _operator(node.op), current, self.visit(node.value))
        return [*before, ast.copy_location(ast.Assign([self.visit(target)], value), node)]

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if len(node.ops) > 1:
            return node
        operands = (node.left, node.comparators[0])
        return _hook("compare", node, _operator(node.ops[0]), *operands, _flag(node in self._tests))

    def visit_If(self, node: ast.If) -> ast.If:
        refuses = idioms.refuses(node.body) and not self._tries
        requires = idioms.refuses(node.orelse) and not self._tries
        tells = all(map(idioms.is_logging_call, [*node.body, *node.orelse]))
        if isinstance(node.body[-1], ast.Raise) and "StopIteration" in ast.unparse(node.body[-1]):
            self._may_end_a_loop(node.test)
        self.generic_visit(node)
        if refuses or requires or tells:
            node.test = _assumed(node.test, requires)
        return node

    def visit_Assert(self, node: ast.Assert) -> ast.Assert:
        self.generic_visit(node)
        node.test = _assumed(node.test, True)
        return node

    def visit_Try(self, node: ast.Try) -> ast.Try:
        self._tries += bool(node.handlers)
        self.generic_visit(node)
        self._tries -= bool(node.handlers)
        for handler in node.handlers:
            handler.body.insert(0, ast.copy_location(ast.Expr(_hook("caught", handler)), handler))
        return node

    def visit_While(self, node: ast.While) -> Any:
        self._may_end_a_loop(node.test)
        flags = {part.id for part in ast.walk(node.test) if isinstance(part, ast.Name)}
        for branch in ast.walk(node):
            if isinstance(branch, ast.If) and any(
                idioms.ends(part, flags) for part in ast.walk(branch)
            ):
                self._may_end_a_loop(branch.test)
        return self.generic_visit(node)

    def _may_end_a_loop(self, test: ast.expr) -> None:
        lines = range(test.lineno, (test.end_lineno or test.lineno) + 1)
        WORLD.while_lines.update((self._filename, line) for line in lines)

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        """In a loop over the data, a running total is unknown from the first turn."""
        carried = idioms.carried(node)
        self.generic_visit(node)
        name = self._name()
        items = ast.Assign([ast.Name(name, ast.Store())], _hook("items_of", node.iter, node.iter))
        node.iter = ast.Name(name, ast.Load())
        for target in carried:
            statement = f"{target} = {HOOKS}.carry({target})"
            lines = f"if {HOOKS}.is_over_data({name}):\n try: {statement}\n except Exception: pass"
            node.body.insert(0, _placed(ast.parse(lines).body[0], node))
        return [ast.copy_location(items, node), node]

    def visit_ListComp(self, node: _Comprehension) -> ast.expr:
        item = node.value if isinstance(node, ast.DictComp) else node.elt
        if (
            isinstance(item, ast.BinOp)
            and isinstance(item.op, ast.Add)
            and idioms.is_scaled(item.right)
        ):
            self._updates.add(item)
        self.generic_visit(node)
        # A generator's inner loops start only as it is consumed.
        for generator in node.generators[: 1 if isinstance(node, ast.GeneratorExp) else None]:
            generator.iter = _hook("gather_from", node, generator.iter)
        return _hook("gathered", node, _hook("start_gathering", node), node)

    visit_GeneratorExp = visit_SetComp = visit_DictComp = visit_ListComp

    def _name(self) -> str:
        return f"__fedcount_{next(self._numbers)}__"

    def _keep(self, node: ast.AST, field: str) -> ast.stmt:
        """Computes a part of `node` ahead of it, so that it is computed once."""
        name, value = self._name(), self.visit(getattr(node, field))
        setattr(node, field, ast.Name(name, ast.Load()))
        return ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], value), node)


def _hook(name: str, place: ast.AST, *arguments: ast.expr) -> ast.Call:
    function = ast.Attribute(ast.Name(HOOKS, ast.Load()), name, ast.Load())
    return ast.copy_location(ast.Call(function, list(arguments), []), place)


def _operator(operator: ast.AST) -> ast.expr:
    return ast.Constant(type(operator).__name__)


def _flag(value: bool) -> ast.expr:
    return ast.Constant(value)


def _loaded(target: Any) -> ast.expr:
    loaded = copy.deepcopy(target)
    loaded.ctx = ast.Load()
    assert isinstance(loaded, ast.expr)
    return loaded


def _placed(statement: ast.stmt, place: ast.AST) -> ast.stmt:
    for part in ast.walk(statement):
        ast.copy_location(part, place)
    return statement


def _assumed(test: ast.expr, answer: bool) -> ast.expr:
    """Has every unknown term of a test lean toward `answer`."""
    if isinstance(test, ast.BoolOp):
        test.values = [_assumed(value, answer) for value in test.values]
    elif isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        test.operand = _assumed(test.operand, not answer)
    else:
        return _hook("assume", test, test, _flag(answer))
    return test
