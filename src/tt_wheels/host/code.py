"""Digests of tt-wheels' own code, as inputs of cached stages."""

import ast
import functools
import re
from pathlib import Path

from tt_wheels.host.files import digest_of, sha256_of

_PACKAGE = Path(__file__).parents[1]


@functools.cache
def code_digest() -> str:
    """Of every byte. For stages that are quick to make again, and whose results hold messages."""
    files = sorted(_PACKAGE.rglob("*.py"))
    return digest_of([sha256_of(file) for file in files if _PACKAGE / "data" not in file.parents])


def _is_prose(node: ast.AST) -> bool:
    if not isinstance(node, ast.Constant) or not isinstance(node.value, str):
        return False
    return " " in node.value and bool(re.search("[A-Za-z]", node.value))


class _WithoutProse(ast.NodeTransformer):
    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if _is_prose(node):
            return ast.Constant("")
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        if any(map(_is_prose, node.values)):
            return ast.Constant("")
        return node

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        return ast.Raise()

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        if isinstance(node.value, ast.Constant):  # a docstring
            return None
        return self.generic_visit(node)


@functools.cache
def _logic_of(module: str) -> str:
    path = _PACKAGE.parent / module.replace(".", "/")
    files = sorted(path.glob("*.py")) or [path.with_suffix(".py")]
    return digest_of([ast.dump(_WithoutProse().visit(ast.parse(file.read_bytes()))) for file in files])


def logic_digest(*modules: str) -> str:
    """Of what these modules or packages do. For a stage that may take hours.

    Comments, layout, what is raised, and any text with both a letter and a space in it do not count.
    So such a module keeps the words of a command apart, and never writes them as one text.
    """
    return digest_of([_logic_of(module) for module in sorted(set(modules))])
