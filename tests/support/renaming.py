"""Renames every identifier and key that a program chose, and lays its source out anew."""

import ast
import builtins
import collections
import io
import itertools
import random
import tokenize

import numpy as np

# Names that suggest logging, training, a metric, a model, an error or a compiler.
LOADED = """log debug info warning add_scalar set_postfix loss accuracy score norm lr num_examples
    train fit update build create_model Module Layer Trainer MyLoss suppress njit numba BadError
    forward_ load_ save_ get_weights_""".split()
_OF_LIBRARIES = {
    name for kind in (list, dict, set, str, collections.deque, np.ndarray) for name in dir(kind)
}
# The functions of replies.py, whose keywords are the keys of a record.
_RECORDS = ("metrics", "config")


def renamed(source, seed, words=()):
    """Returns the source with new names, which are the `words` as far as those go."""
    tree, chance = ast.parse(source), random.Random(seed)
    variables, members, keys = _variables(tree), _members(tree), _keys(tree)
    old = sorted(variables | members | keys)
    chance.shuffle(old)
    taken = {getattr(node, field, None) for node in ast.walk(tree) for field in ("id", "attr")}
    numbered = (f"{word}_{n}" for n in itertools.count() for word in words or ["v"])
    fresh = (name for name in itertools.chain(words, numbered) if name not in taken)
    # The first words go to the methods and fields, of which there are few.
    new = dict(zip(sorted(old, key=lambda name: name not in members), fresh, strict=False))
    methods = {node for kind in _classes(tree) for node in kind.body}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in variables | {*_RECORDS}:
            for keyword in node.keywords:
                keyword.arg = new.get(keyword.arg, keyword.arg)
    for node in ast.walk(tree):
        for field in ("id", "arg", "name", "attr"):
            name = None if isinstance(node, ast.keyword | ast.alias) else getattr(node, field, None)
            is_member = field == "attr" or node in methods
            if name in (members if is_member else variables):
                setattr(node, field, new[name])
    return _without_spaces(ast.unparse(tree))


def _classes(tree):
    return [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]


def _variables(tree):
    found, imported = set(), {*dir(builtins), *_RECORDS}
    methods = {node for kind in _classes(tree) for node in kind.body}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            found.add(node.id)
        elif isinstance(node, ast.arg):
            found.add(node.arg)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef) and node not in methods:
            found.add(node.name)
        elif isinstance(node, ast.alias):
            imported.add((node.asname or node.name).partition(".")[0])
    fields = {node.target.id for node in methods if isinstance(node, ast.AnnAssign)}
    fixed = ("known_", "unknown_", "__")
    return {name for name in found - imported - fields if not name.startswith(fixed)}


def _members(tree):
    """Returns the methods and fields of the classes that extend no library's."""
    found = set()
    for kind in (kind for kind in _classes(tree) if not kind.bases):
        found |= {node.name for node in kind.body if isinstance(node, ast.FunctionDef)}
        stored = (node for node in ast.walk(kind) if isinstance(node, ast.Attribute))
        found |= {node.attr for node in stored if isinstance(node.ctx, ast.Store)}
    return {name for name in found - _OF_LIBRARIES if not name.startswith("__")}


def _keys(tree):
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    records = (call for call in calls if getattr(call.func, "id", "") in _RECORDS)
    return {keyword.arg for call in records for keyword in call.keywords} - {None}


def _without_spaces(source):
    """Returns the source with no space around an operator or after a comma."""
    lines = source.splitlines(keepends=True)
    tokens = list(tokenize.generate_tokens(io.StringIO(source).readline))
    for first, second in reversed(list(itertools.pairwise(tokens))):
        (row, start), (next_row, end) = first.end, second.start
        is_beside_an_operator = tokenize.OP in (first.type, second.type)
        if row == next_row and is_beside_an_operator and first.string.strip():
            lines[row - 1] = lines[row - 1][:start] + lines[row - 1][end:]
    return "".join(lines)
