"""Rewrites the program's own source, so that marks follow each operation in it.

Libraries aren't rewritten. A mark crosses one at the call: see `calls`. The algorithm is one walk
of the syntax tree, which keeps the line numbers and makes two kinds of change.

1. Each operation on values becomes a call of a hook in `HOOKS`, which does the operation and
   marks its result:

       loss = f(x, y[0]) + 1      loss = operate("add", call(f, x, Items(y)[0])(), 1)

2. Each place where Python takes a value's truth goes through `tested`. For a marked value, that
   gives the side that this run is to follow, and other runs follow the other. Runs can't follow
   every path through a loop, so what a marked test or loop adds to is marked as well:

       if a < b:               if branch := Branch(decisions(), tested(compare("lt", a, b), ...)):
           count += 1              if branch.is_marked: count = carried(count)
                                   count = in_place("add", count, 1)
                               else:
                                   if branch.is_marked: count = carried(count)

The walk keeps the loops that it is inside, to end a `while` and to see what a loop carries from
turn to turn; the names that are declared global or nonlocal; and those that were imported from
Numba. It reads the structure of the source, and never its text or a name that the program chose.
"""

import ast
import copy
import itertools
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from fedcount._no_data import handlers, program, syntax
from fedcount._no_data.made_up import ARITHMETIC

HOOKS = "__fedcount__"

_NODES = """Add Sub Mult Div FloorDiv Mod Pow MatMult BitAnd BitOr BitXor LShift RShift
    USub UAdd Invert Eq NotEq Lt LtE Gt GtE Is IsNot In NotIn""".split()
_NAMES = [*ARITHMETIC, *"neg pos invert eq ne lt le gt ge is is_not in not_in".split()]
_OPERATORS = dict(zip(_NODES, _NAMES, strict=True))
_NOT_RUN = frozenset(["annotation", "returns", "pattern", "type_params"])
# How many times a test in a `while` gets this run's answer, before it gets random ones.
_TURNS_OF_A_WHILE = 30


class _Expected(NamedTuple):
    """The side of a test that needs no run for the other, as long as the hook `check` says so."""

    side: bool
    check: ast.expr


def rewritten(source: str | bytes, filename: str, loaders: dict[str, str]) -> ast.Module:
    """Returns the tree of a module's source, with the hooks put in.

    `loaders` has the functions of this module that give the data, by their names.
    """
    tree = ast.parse(source, filename)
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and node.name in loaders:
            node.body = _parsed(f"return {HOOKS}.load({loaders[node.name]!r})", node)
    rewritten: ast.Module = _Rewriter(filename).visit(tree)
    return ast.fix_missing_locations(rewritten)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, filename: str) -> None:
        self._filename = filename
        self._names = (f"__fedcount_{number}__" for number in itertools.count())
        self._loops: list[tuple[ast.AST, list[str]]] = []
        self._shared: set[str] = set()
        self._from_numba: set[str] = set()

    def generic_visit(self, node: ast.AST) -> Any:
        # Annotations and patterns aren't run as expressions, and Numba compiles bytecode.
        fields = _NOT_RUN.intersection(node._fields)
        if not fields:
            return super().generic_visit(node)
        kept = {field: getattr(node, field) for field in fields}
        decorators = syntax.inside(getattr(node, "decorator_list", ()))
        if not any(getattr(one, "id", None) in self._from_numba for one in decorators):
            vars(node).update(dict.fromkeys(kept))
            super().generic_visit(node)
            vars(node).update(kept)
        return node

    def visit_Constant(self, node: ast.Constant | ast.Name) -> ast.expr:
        return node

    visit_Name = visit_Constant

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> ast.stmt:
        for alias in node.names:
            if (getattr(node, "module", None) or alias.name).partition(".")[0] == "numba":
                self._from_numba.add(alias.asname or alias.name.partition(".")[0])
        return node

    visit_ImportFrom = visit_Import

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        for keyword in node.keywords:
            if keyword.arg is None:
                keyword.value = _hook("spread_keywords", node, keyword.value)
        chosen = _hook("call", node, node.func, *node.args)
        chosen.keywords = node.keywords
        return ast.copy_location(ast.Call(chosen, [], []), node)

    def visit_Starred(self, node: ast.Starred) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = _hook("spread", node, node.value)
        return node

    def visit_List(self, node: ast.List | ast.Tuple | ast.Set | ast.Dict) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node, ast.Dict):
            for at in (at for at, key in enumerate(node.keys) if key is None):
                node.values[at] = _hook("spread_keywords", node, node.values[at])
        elif not isinstance(node, ast.Set):
            is_spread = any(isinstance(item, ast.Starred) for item in node.elts)
            if not is_spread or not isinstance(node.ctx, ast.Load):
                return node
        return _hook("displayed", node, node)

    visit_Tuple = visit_Set = visit_Dict = visit_List

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        # Inside a class, Python renames what starts with two underscores.
        if node.attr.startswith("__") and node.attr != "__dict__":
            return node
        if isinstance(node.ctx, ast.Load):
            return _hook("attribute", node, node.value, node.attr)
        node.value = _hook("Attributes", node, node.value)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        node.value = _hook("Items", node, node.value)
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        for part in node.values:
            if isinstance(part, ast.FormattedValue):
                part.value = _hook("formatted", part, self.visit(part.value))
        return _hook("joined", node, node)

    def visit_Assign(self, node: ast.Assign) -> Any:
        pattern = syntax.pattern(node.targets[0]) if len(node.targets) == 1 else None
        self.generic_visit(node)
        node.value = _hook("unpacked", node, node.value, pattern) if pattern else node.value
        return node

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        name = node.target.id
        reads_itself = any(getattr(one, "id", None) == name for one in ast.walk(node.value))
        node.value = self.visit(node.value)
        if reads_itself:
            node.value = _hook("counted", node, None, name, ast.Name(name, ast.Load()), node.value)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        return _hook("operate", node, _operator(node.op), node.left, node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if isinstance(node.op, ast.Not):
            return self._test(node)
        return _hook("operate", node, _operator(node.op), self.visit(node.operand))

    def visit_Global(self, node: ast.Global | ast.Nonlocal) -> ast.stmt:
        self._shared.update(node.names)
        return node

    visit_Nonlocal = visit_Global

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        target, before = node.target, []
        if not isinstance(target, ast.Name):
            before.append(self._computed_ahead(target, "value"))
        if isinstance(target, ast.Subscript):
            before.append(self._computed_ahead(target, "slice"))
        loaded: Any = copy.deepcopy(target)
        loaded.ctx = ast.Load()
        value = _hook("in_place", node, _operator(node.op), *map(self.visit, (loaded, node.value)))
        if isinstance(target, ast.Name) and target.id in self._shared:
            value = _hook("counted", node, None, target.id, loaded, value)
        return [*before, ast.copy_location(ast.Assign([self.visit(target)], value), node)]

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if len(node.ops) == 1:
            return _hook("compare", node, _operator(node.ops[0]), node.left, *node.comparators)
        links: list[ast.expr] = []
        for operator, operand in zip(node.ops, node.comparators, strict=True):
            is_lazy = links and not isinstance(operand, ast.Name | ast.Constant)
            later = ast.Lambda(ast.arguments([], [], None, [], [], None, []), operand)
            name = ast.Constant(_operator(operator))
            links.append(ast.Tuple([name, later if is_lazy else operand], ast.Load()))
        return _hook("compare_all", node, node.left, *links)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        node.values = [*map(self._test, node.values[:-1]), self.visit(node.values[-1])]
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        node.test = self._test(node.test)
        node.body, node.orelse = self.visit(node.body), self.visit(node.orelse)
        return node

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        node.test = self._test(
            node.test, _Expected(True, _raising(ast.Name("AssertionError", ast.Load())))
        )
        return node

    def visit_Match(self, node: ast.Match) -> ast.stmt:
        node.subject = _hook("subject", node.subject, self.visit(node.subject))
        for case in node.cases:
            case.guard, case.body = case.guard and self._test(case.guard), self._block(case.body)
        return node

    def visit_Try(self, node: ast.Try) -> ast.stmt:
        for handler in node.handlers:
            if not isinstance(handler.body[-1], ast.Raise):
                caught = _compiled(handler.type) or BaseException
                callee = _compiled(syntax.called_at_the_end(handler.body))
                handlers.add(self._filename, *syntax.lines_of_body(node), caught, callee)
        self.generic_visit(node)
        for handler in node.handlers:
            handler.body[:0] = _parsed(f"{HOOKS}.caught()", handler)
        return node

    def visit_With(self, node: ast.With) -> ast.stmt:
        lines = syntax.lines_of_body(node)
        self.generic_visit(node)
        for item in node.items:
            item.context_expr = _hook("entered", item.context_expr, item.context_expr, *lines)
        return node

    def visit_If(self, node: ast.If | ast.While | ast.For) -> ast.stmt:
        name, is_loop = next(self._names), not isinstance(node, ast.If)
        if syntax.may_only_log(node):
            return self._probed(node)
        carries = "\n".join(_carries(node, is_loop))
        starts = f"if {name}.is_marked:\n{carries}" if carries else ""
        # As in `if score > best: best, choice = score, layer`, which may keep any turn's value.
        kept = [] if is_loop or not self._loops else syntax.only_set_in(node, self._loops[-1][1])
        befores = [
            f" try: {name}{one} = {one}\n except NameError: {name}{one} = None" for one in kept
        ]
        afters = [f" {one} = {HOOKS}.either({name}{one}, {one})" for one in kept]
        self._loops += [(node, syntax.stored(node))] if is_loop else []
        if isinstance(node, ast.For):
            items = self.visit(node.iter), syntax.pattern(node.target), self._place(node)
            node.iter, node.target = (
                _named(name, _hook("Loop", node.iter, *items)),
                self.visit(node.target),
            )
        else:
            node.test = self._test(node.test, None if is_loop else _side_without_error(node))
            if starts or kept:
                node.test = _named(name, _hook("Branch", node, _hook("decisions", node), node.test))
        node.body = [*_parsed(starts, node), *self._block(node.body)]
        del self._loops[len(self._loops) - is_loop :]
        node.orelse = [*_parsed(starts, node), *self._block(node.orelse)]
        if kept:
            end = len(node.body) - isinstance(node.body[-1], ast.Break | ast.Continue | ast.Return)
            node.body[end:end] = _parsed("\n".join([f"if {name}.is_marked:", *afters]), node)
            node.body[:0] = _parsed("\n".join([f"if {name}.is_marked:", *befores]), node)
        return node

    visit_While = visit_For = visit_If

    def visit_GeneratorExp(self, node: Any) -> Any:
        """Any comprehension becomes a generator, whose loops `gathered` watches as it runs."""
        if any(isinstance(one, ast.Await) or getattr(one, "is_async", 0) for one in ast.walk(node)):
            return self.generic_visit(node)
        is_dict = isinstance(node, ast.DictComp)
        item = node.value if is_dict else node.elt
        item = ast.Tuple([node.key, item], ast.Load()) if is_dict else item
        for loop in node.generators:
            loop.iter = _hook("Loop", loop.iter, self.visit(loop.iter), syntax.pattern(loop.target))
            loop.ifs = [_hook("kept", one, self.visit(one), self._place(one)) for one in loop.ifs]
        items = ast.copy_location(ast.GeneratorExp(self.visit(item), node.generators), node)
        if isinstance(node, ast.GeneratorExp):
            return items
        return _hook("gathered", node, items, type(node).__name__.removesuffix("Comp").lower())

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp

    def _probed(self, node: Any) -> ast.stmt:
        check = ast.Attribute(ast.Name(HOOKS, ast.Load()), "probing", ast.Load())
        node.test, node.body = self._test(node.test, _Expected(True, check)), self._block(node.body)
        return ast.copy_location(ast.With([ast.withitem(_hook("Probe", node))], [node]), node)

    def _test(self, node: ast.expr, expected: _Expected | None = None) -> ast.expr:
        """Rewrites an expression whose truth is taken."""
        if isinstance(node, ast.BoolOp):
            node.values = [self._test(value, expected) for value in node.values]
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            opposite = expected and expected._replace(side=not expected.side)
            node.operand = self._test(node.operand, opposite)
        else:
            in_while = any(isinstance(loop, ast.While) for loop, _ in self._loops)
            patience = _TURNS_OF_A_WHILE if in_while else 10_000
            pair = expected and ast.Tuple(
                [ast.Constant(expected.side), copy.deepcopy(expected.check)], ast.Load()
            )
            return _hook("tested", node, self.visit(node), self._place(node), patience, pair)
        return node

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        block: list[ast.stmt] = self.generic_visit(ast.Module(statements, [])).body
        return block

    def _place(self, node: ast.expr | ast.stmt) -> str:
        return f"{program.file_name(self._filename)}:{node.lineno}#{node.col_offset}"

    def _computed_ahead(self, node: ast.AST, field: str) -> ast.stmt:
        """Returns a statement that computes a part of `node`, so that it is computed once."""
        name, value = next(self._names), self.visit(getattr(node, field))
        setattr(node, field, ast.Name(name, ast.Load()))
        return ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], value), node)


def _hook(name: str, place: ast.AST, *arguments: Any) -> ast.Call:
    function = ast.Attribute(ast.Name(HOOKS, ast.Load()), name, ast.Load())
    given = [one if isinstance(one, ast.expr) else ast.Constant(one) for one in arguments]
    return ast.copy_location(ast.Call(function, given, []), place)


def _compiled(node: ast.expr | None) -> types.CodeType | None:
    return compile(ast.Expression(node), "<except>", "eval") if node else None


def _named(name: str, value: ast.expr) -> ast.expr:
    return ast.copy_location(ast.NamedExpr(ast.Name(name, ast.Store()), value), value)


def _parsed(source: str, place: ast.AST) -> list[ast.stmt]:
    tree = ast.parse(source)
    for part in ast.walk(tree):
        ast.copy_location(part, place)
        vars(part)["end_lineno"], vars(part)["end_col_offset"] = None, None
    return tree.body


def _operator(operator: ast.AST) -> str:
    return _OPERATORS[type(operator).__name__]


def _side_without_error(node: Any) -> _Expected | None:
    """Returns the side of an `if` that doesn't end in a `raise`, if the other does."""
    for block, side in ((node.body, False), (node.orelse, True)):
        if error := syntax.raised_at_the_end(block):
            return _Expected(side, _raising(copy.deepcopy(error)))
    return None


def _raising(error: ast.expr) -> ast.expr:
    later = ast.Lambda(ast.arguments([], [], None, [], [], None, []), error)
    function = ast.Attribute(ast.Name(HOOKS, ast.Load()), "raising", ast.Load())
    return ast.Call(function, [later], [])


def _carries(statement: ast.stmt, is_loop: bool) -> Iterator[str]:
    """Yields the source that marks what a statement adds to."""
    for code, is_assigned, may_grow in syntax.carried_by(statement, is_loop):
        assigned = f"{code} = " if is_assigned else ""
        call = f"{HOOKS}.carried({code}, {may_grow}, {code!r})"
        yield f" try: {assigned}{call}\n except Exception: pass"
