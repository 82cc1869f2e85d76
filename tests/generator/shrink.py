"""Cuts a program down for as long as it keeps failing in the same way."""

import ast
import copy


def _smaller(node):
    """What could stand in for `node`: lists of statements, or expressions."""
    if isinstance(node, ast.stmt):
        yield [ast.Pass()]
        if isinstance(node, ast.If | ast.For | ast.While):
            yield from filter(None, [node.body, node.orelse])
    elif isinstance(node, ast.Tuple) and isinstance(node.ctx, ast.Load) and len(node.elts) > 1:
        yield from (ast.Tuple([item], ast.Load()) for item in node.elts)
    elif isinstance(node, ast.BinOp):
        yield from (node.left, node.right)
    elif isinstance(node, ast.BoolOp):
        yield from node.values
    elif isinstance(node, ast.IfExp):
        yield from (node.body, node.orelse)
    elif isinstance(node, ast.Call):
        yield from node.args


class _Replace(ast.NodeTransformer):
    def __init__(self, old, new):
        self.old, self.new = old, new

    def visit(self, node):
        return self.new if node is self.old else self.generic_visit(node)


def _variants(source, position):
    tree = ast.parse(source)
    for choice, _ in enumerate(_smaller(list(ast.walk(tree))[position])):
        variant = copy.deepcopy(tree)
        node = list(ast.walk(variant))[position]
        text = ast.unparse(_Replace(node, list(_smaller(node))[choice]).visit(variant))
        try:
            compile(text, "variant", "exec")
        except SyntaxError:  # such as a `break` that lost its loop
            continue
        if len(text) < len(source) and "def f(" in text:
            yield text


def shrink(source, still_fails):
    """Only `f` is cut. The helpers before it might no longer load."""
    start = source.index("def f(")
    helpers, source, position = source[:start], ast.unparse(ast.parse(source[start:])), 0
    while position < len(list(ast.walk(ast.parse(source)))):
        variants = _variants(source, position)
        smaller = next((text for text in variants if still_fails(helpers + text)), None)
        source, position = (smaller, position) if smaller else (source, position + 1)
    return helpers + source
