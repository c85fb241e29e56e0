"""The package's source: its modules import each other in no cycle, and what is public has a docstring."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def trees():
    """By the module's name. That of a package ends in `.__init__`."""
    return {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text("utf-8"))
        for path in sorted(ROOT.glob("nanova/**/*.py"))
    }


def imported_modules(module, trees):
    """Every module of the package that this one imports: also in a function, or only for its types."""

    def locate(*names):
        return next((full for name in names for full in (name, f"{name}.__init__") if full in trees), None)

    imported = set()
    for node in ast.walk(trees[module]):
        if isinstance(node, ast.Import):
            imported |= {locate(alias.name) for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            imported |= {locate(f"{source}.{alias.name}", source) for alias in node.names}
    return imported - {None}


def undocumented(parent, prefix):
    """The public classes, functions and methods without a docstring. An overload needs none."""
    for node in ast.iter_child_nodes(parent):
        if not isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            yield from undocumented(node, prefix)
        elif not node.name.startswith("_") and "overload" not in map(ast.unparse, node.decorator_list):
            if not ast.get_docstring(node):
                yield f"{prefix}.{node.name}"
            if isinstance(node, ast.ClassDef):
                yield from undocumented(node, f"{prefix}.{node.name}")


def test_no_modules_import_each_other_in_a_cycle(trees):
    graph = {module: imported_modules(module, trees) for module in trees}
    assert "nanova.trainers.ensemble" in graph["nanova.fitting.training"]  # So the imports are found.
    TopologicalSorter(graph).prepare()  # Its error names the modules of a cycle.


def test_every_public_class_function_and_method_has_a_docstring(trees):
    assert [name for module, tree in trees.items() for name in undocumented(tree, module)] == []
