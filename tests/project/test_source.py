"""What the source must avoid for the sake of Pythons that the tests may not be running under."""

import ast

COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def names(node, context):
    return {part for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, context)}


def borrowed_loop_names(function):
    """Names that are a variable of one comprehension, and come from outside the function in another place."""
    targets, bound_uses, looped = set(), set(), set()
    for node in (node for node in ast.walk(function) if isinstance(node, COMPREHENSIONS)):
        own = {name for loop in node.generators for name in names(loop.target, ast.Store)}
        spelled = {name.id for name in own}
        targets |= own
        bound_uses |= {name for name in names(node, ast.Load) if name.id in spelled}
        looped |= set() if isinstance(node, ast.GeneratorExp) else spelled
    local = {name.id for name in names(function, ast.Store) - targets}
    local |= {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}
    return (looped - local) & {name.id for name in names(function, ast.Load) - bound_uses}


def test_no_comprehension_hides_a_name_that_its_function_needs(root):
    """Python 3.12.3, which Ubuntu 24.04 has, raises UnboundLocalError there (python/cpython#118513)."""
    found = [
        f"{path.relative_to(root)}:{node.lineno}: {name}"
        for folder in ("pytest_kernrepro", "repros", "benchmarks", "ci")
        for path in (root / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.FunctionDef)
        for name in borrowed_loop_names(node)
    ]
    assert found == []
