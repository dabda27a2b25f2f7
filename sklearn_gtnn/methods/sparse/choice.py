"""Which model a sparse network learns from."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from sklearn_gtnn.methods.candidate import Job
from sklearn_gtnn.methods.mixed_points import FEW_ROWS
from sklearn_gtnn.methods.recipes import Recipe
from sklearn_gtnn.methods.selection import allowed_recipes, choose
from sklearn_gtnn.methods.sparse.teacher import Teacher
from sklearn_gtnn.settings.sparse import unbounded


def best_teacher(asked: dict[str, Any], job: Job, size: int) -> Teacher:
    """The unbounded model or, for many exact rows of a function, one that is grown to `size`.

    On many rows, random features are too wide to be narrowed into a start for pruning. So growth
    takes their place at first. They get their turn if the rows then prove noisy.
    """
    asked = unbounded(asked)
    recipes = allowed_recipes(asked, job)
    if not (growths := _growths(asked, job, size) if len(recipes[0].samples) > FEW_ROWS else []):
        return Teacher(choose(asked, recipes, job)[1])
    others = [each for each in recipes if each.preset != "function"]
    recipe, candidate = choose(asked, others + growths, job)
    first = Teacher(candidate)
    if recipe.preset != "function" or first.has_exact_rows or job.clock.left < job.clock.elapsed:
        return first
    second, candidate = choose(asked, recipes, job)
    teacher = Teacher(candidate)
    if _scaling(second, teacher) == _scaling(recipe, first):
        teacher.grown = teacher.grown or first.grown
    return teacher


def _growths(asked: dict[str, Any], job: Job, size: int) -> list[Recipe]:
    if asked["solver"] in ("auto", "lm"):
        with suppress(ValueError):  # if so many inputs leave no room for a neuron
            found = allowed_recipes(asked | {"max_params": size}, job)
            return [replace(each, max_params=size) for each in found if each.preset == "function"]
    return []


def _scaling(recipe: Recipe, teacher: Teacher) -> tuple:
    return recipe.preset, recipe.transform, teacher.network.architecture.n_inputs
