"""Imports point one way."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import sklearn_gtnn

# In each folder, a file or folder may import only those in the layers after its own.
LAYERS = {
    "": """
        plotting > model_selection > datasets metrics neurons > estimators > storage > export
        > methods > settings > model > preprocessing > training > nn""",
    "datasets": "_cases > _targets",
    "estimators": """
        loading path > regressors > base > docstring fitting modes > budgets > finishing
        > out_of_bag""",
    "export": """
        c_export onnx_export > c_dense c_sparse > c_source
        > c_equations c_precision local_clocks onnx_columns torch_export""",
    "methods": """
        narrowing sparse > selection > race > calibration > candidate recipes
        > ensemble growth input_knees neighbors > predictions random_features
        > search > projection > baseline changing_network greedy mixed_points""",
    "methods.greedy": """
        search > cubing > halving starts tidying > completion grower > placement
        > lifting mirroring proposals pruning
        > candidates components criterion limits sampling selection sites""",
    "methods.neighbors": "correction > tuning > directions store",
    "methods.random_features": """
        solver > derivative_check search > average sizes starts > fitting
        > evidence regression > distillation layer observations > scales""",
    "methods.sparse": """
        search > choice descent gradual starts student > surgery teacher > examples jacobian""",
    "model": """
        contributions > fitted > distance uncertainty
        > drift evaluation local_noise posterior record summary unknowns > tree_search""",
    "model_selection": "_search > _results > _folds > _path _scoring > _grid _wrappers",
    "nn": """
        scaling sparse > network sparse_layout > monotone > architecture neighbors
        > embedding layers warp > linear links neurons""",
    "plotting": "_budget _fit _loss _mesh _out_of_bag > _common _search_results",
    "preprocessing": """
        recentering > preprocessor > encoding > effects > category_tables schema
        > columns screening tails > additive readers target_scaling
        > cells hold_out level_spellings merges pooling scaling wild_targets > samples spellings
        > data groups > calendar date_spellings far_values messages tables zones""",
    "settings": """
        planning sparse > continuing > resolve > combinations neighbors schedule > parameters sizing
        > devices limits monotone presets""",
    "storage": """
        archive > migration > format_3 > state > consistency
        > format_1 format_2 format_2_uncertainty packing""",
    "training": """
        run > net > progress > callbacks > solvers > linear_start member_groups units work
        > gauss_newton losses monitors
        > backpropagation history interrupts memory options pace penalty ridge rows threads views
        """,
    "training.gauss_newton": "levenberg_marquardt > jacobian least_squares > matrices",
    "training.solvers": "muon > adam search > adamw lbfgs lm > base",
}
RANKS = {
    (folder, name): rank
    for folder, layers in LAYERS.items()
    for rank, layer in enumerate(layers.split(">"))
    for name in layer.split()
}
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


def points_down(module, imported):
    """In the innermost folder that holds both. Its `__init__` has no rank."""
    ours, theirs = module.split(".")[1:], imported.split(".")[1:]
    for depth, (own, other) in enumerate(zip(ours, theirs, strict=False)):
        if own != other:
            folder = ".".join(ours[:depth])
            return RANKS[folder, own] < RANKS[folder, other]
    return True


def test_every_file_and_folder_has_a_layer():
    names = (module.split(".")[1:] for module in FILES)
    assert {(".".join(parts[:-1]), parts[-1]) for parts in names if parts} == RANKS.keys()


def test_imports_point_down_the_layers():
    edges = [(module, other) for module in FILES for other in imported_by(module)]
    assert len(edges) > 100
    assert [edge for edge in edges if not points_down(*edge)] == []


def test_there_is_no_import_cycle():
    order = TopologicalSorter({module: imported_by(module) for module in FILES}).static_order()
    assert set(order) == set(FILES)
