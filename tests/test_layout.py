"""Imports point one way."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import sklearn_gtnn

# A part may import only those after it.
PARTS = [
    *("plotting", "datasets", "metrics", "model_selection", "neurons"),
    *("estimators", "storage", "export", "methods", "settings"),
    *("model", "preprocessing", "training", "nn"),
]
ROOT = Path(sklearn_gtnn.__file__).parent
FILES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def imported_by(module):
    """The package's own modules, those imported inside functions too."""
    names = set()
    for node in ast.walk(ast.parse(FILES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            submodules = (f"{node.module}.{alias.name}" for alias in node.names)
            names |= {name if name in FILES else node.module for name in submodules}
    return names & FILES.keys()


def test_imports_point_down_the_list_of_parts():
    def rank(module):
        return PARTS.index(module.split(".")[1])

    edges = [(m, other) for m in FILES.keys() - {"sklearn_gtnn"} for other in imported_by(m)]
    assert len(edges) > 100
    assert [edge for edge in edges if rank(edge[1]) < rank(edge[0])] == []


def test_there_is_no_import_cycle():
    order = TopologicalSorter({module: imported_by(module) for module in FILES}).static_order()
    assert set(order) == set(FILES)
