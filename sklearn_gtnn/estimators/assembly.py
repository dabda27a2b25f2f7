"""From settings to a network and the solver that trains it."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from skorch.callbacks import LRScheduler
from torch import Tensor

from sklearn_gtnn.estimators.settings import Settings
from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.growth.allowance import Allowance
from sklearn_gtnn.training.growth.grower import Grower, Plan, exhaust
from sklearn_gtnn.training.growth.race import race
from sklearn_gtnn.training.growth.starts import pad, placed_network
from sklearn_gtnn.training.pace import Clock
from sklearn_gtnn.training.ridge import start_from_ridge
from sklearn_gtnn.training.rows import Rows
from sklearn_gtnn.training.solvers import LBFGS, LM, Adam, Growth, Muon, Solver

# Members are grown one by one in this share of the time, before they are tuned together.
_MEMBERS_SHARE = 0.9
# Growth measures each round on all its rows, and the networks it reaches need no more than these.
_GROWTH_ROWS = 100_000


@dataclass(frozen=True)
class Job:
    """One call's training."""

    settings: Settings
    train: Rows
    validation: Rows | None
    #: The training and validation rows together, if growth may end on them.
    all_rows: Rows | None
    fences: tuple[Tensor, Tensor] | None
    callbacks: list
    clock: Clock
    rng: np.random.Generator
    #: Whether this is one pass of `partial_fit`.
    streaming: bool


def assemble(job: Job, network: Network | None) -> tuple[Network, Solver]:
    """`network` is one to go on training, or None for a new one."""
    settings = job.settings
    if settings.grows and settings.shapes[0].n_members == 1:
        grower = _grower(job, network)
        all_rows = job.all_rows and job.all_rows.thinned(_GROWTH_ROWS)
        return grower.network, Growth(rng=job.rng, grower=grower, all_rows=all_rows)
    network = network or _new_network(job)
    return network, _solver(job, network)


def _new_network(job: Job) -> Network:
    settings, shape = job.settings, job.settings.shapes[0]
    if settings.grows:
        return _packed(_grown_members(job))
    if settings.recipe.grows:
        single = replace(shape, n_members=1)
        return _packed(
            [placed_network(single, job.train.member(i), job.rng) for i in range(shape.n_members)]
        )
    generator = torch.Generator().manual_seed(int(job.rng.integers(2**63)))
    like = job.train.x
    network = Network(
        shape,
        start=settings.recipe.start,
        generator=generator,
        device=like.device,
        dtype=like.dtype,
    )
    if shape.embedded:
        start_from_ridge(network, job.train, job.fences)
    return network


def _solver(job: Job, network: Network) -> Solver:
    settings, recipe = job.settings, job.settings.recipe
    if settings.solver == "lm":
        return LM(rng=job.rng, alpha=settings.alpha)
    if settings.solver == "lbfgs":
        return LBFGS(rng=job.rng, alpha=settings.alpha, fences=job.fences)
    callbacks = [item[1] if isinstance(item, tuple | list) else item for item in job.callbacks]
    keeps_rate = job.streaming or any(isinstance(callback, LRScheduler) for callback in callbacks)
    return {"adam": Adam, "muon": Muon}[settings.solver](
        rng=job.rng,
        alpha=settings.alpha,
        fences=job.fences,
        learning_rate=settings.learning_rate_init,
        n_epochs=settings.max_iter,
        batch_size=settings.batch_size,
        final_share=None if keeps_rate else recipe.final_rate_share,
        averaging=0.0 if job.streaming else recipe.averaging,
        beta2=recipe.beta2,
    )


def _plan(settings: Settings) -> Plan:
    shape = settings.shapes[0]
    return Plan(
        max_params=(settings.max_params or math.inf) / shape.n_members,
        widths=shape.widths if settings.exact_width else None,
        max_steps=settings.max_iter,
        alpha=settings.alpha,
        tol=settings.tol,
        patience=settings.n_iter_no_change or math.inf,
        # Later members must grow to the first one's shape, and a rival's can't be grown.
        takes_rivals=shape.n_members == 1 and not settings.exact_width,
    )


def _grower(job: Job, network: Network | None) -> Grower:
    validation = job.validation if job.settings.early_stopping else None
    arguments = job.train.thinned(_GROWTH_ROWS), validation, _plan(job.settings)
    allowance = Allowance.for_rows(len(job.train), job.clock.part(1))
    if network is not None:
        return Grower(network, *arguments, allowance, job.rng)
    return race(job.settings.shapes, *arguments, allowance, job.rng)


def _grown_members(job: Job) -> list[Network]:
    """The first member settles the shape, and the others grow to the same."""
    plan, n_members = _plan(job.settings), job.settings.shapes[0].n_members
    shapes = [replace(shape, n_members=1) for shape in job.settings.shapes]
    members = []
    for index in range(n_members):
        train = job.train.member(index).thinned(_GROWTH_ROWS)
        validation = job.validation.member(index) if job.validation else None
        clock = job.clock.part(_MEMBERS_SHARE / (n_members - index))
        grower = race(
            shapes, train, validation, plan, Allowance.for_rows(len(train), clock), job.rng
        )
        exhaust(Growth(rng=job.rng, grower=grower).steps())
        plan = replace(plan, widths=plan.widths or grower.network.architecture.widths)
        pad(grower.network, plan.widths or (), job.rng)
        shapes = [grower.network.architecture]
        members.append(grower.network)
    return members


def _packed(members: list[Network]) -> Network:
    shape = replace(members[0].architecture, n_members=len(members))
    states = [member.state_dict() for member in members]
    network = Network(shape, start="zero", device="meta")
    network.load_state_dict(
        {name: torch.cat([s[name] for s in states]) for name in states[0]}, assign=True
    )
    return network
