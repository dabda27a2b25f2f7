"""Candidate neurons, each described around a row where the error is large."""

from dataclasses import dataclass, fields, replace

import numpy as np
import torch

from sklearn_gtnn.nn import GeneralLayer


@dataclass(frozen=True)
class Candidates:
    """Neurons by their behaviour at a centre, so that they can be varied without moving away.

    With t = x - centre, map k is values[k] + slopes[k]·t, and the quadratic form is tᵀQt.

    A candidate with a `gap` is a pair: itself, less a twin whose w·x + b is higher by the gap.
    Two kinks make a step, which neither would be picked for alone.
    """

    centre: np.ndarray  # (candidates, inputs)
    slopes: np.ndarray  # (candidates, maps, inputs)
    values: np.ndarray  # (candidates, maps)
    form: np.ndarray  # (candidates, trainable entries of Q)
    scalars: np.ndarray  # (candidates, scalars)
    gap: np.ndarray  # (candidates,)

    def take(self, index: np.ndarray) -> "Candidates":
        return Candidates(*(getattr(self, field.name)[index] for field in fields(self)))

    def join(self, other: "Candidates") -> "Candidates":
        pairs = ((getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        return Candidates(*map(np.concatenate, pairs))

    def shifted(self, gaps: np.ndarray) -> "Candidates":
        values = self.values.copy()
        values[:, 0] += gaps
        return replace(self, values=values)

    def singles(self) -> "Candidates":
        """In order, with each pair as its two neurons."""
        index = np.repeat(np.arange(len(self.gap)), 1 + (self.gap != 0))
        is_twin = np.r_[False, index[1:] == index[:-1]]
        return self.take(index).shifted(self.gap[index] * is_twin)

    def mutated(self, rng: np.random.Generator, spread: np.ndarray) -> "Candidates":
        """Near copies, by steps of widely different sizes. `spread` is each input's deviation."""
        count, n_maps, n_inputs = self.slopes.shape
        step = log_uniform(rng, 0.003, 0.7, count)

        def noise(*shape: int) -> np.ndarray:
            draws = rng.standard_normal((count, *shape)) * (rng.random((count, *shape)) < 0.6)
            return step.reshape(count, *[1] * len(shape)) * draws

        stretch = np.exp(noise(n_maps, 1))
        slopes = self.slopes * stretch * (1 + noise(1, n_inputs))
        reach = np.minimum(np.linalg.norm(self.slopes * spread, axis=2) + 0.3, 3)
        reach[:, 0] = np.where(self.gap != 0, np.minimum(3 * np.abs(self.gap), 3), reach[:, 0])
        values = self.values + noise(n_maps) * reach
        # A mirror image is on where its parent is off: together they can undo the activation.
        mirrored = rng.random(count) < 0.1
        slopes[mirrored, 0] *= -1
        values[mirrored, 0] *= -1
        form, gap = self.form * stretch[:, -1], self.gap * np.exp(2 * noise())
        return Candidates(self.centre, slopes, values, form, self.scalars, gap)

    def as_layer(self, like: GeneralLayer) -> GeneralLayer:
        neuron, weight = like.neuron, like.maps.weight
        count, _, n_inputs = self.slopes.shape
        place = {"device": weight.device, "dtype": weight.dtype}
        layer = GeneralLayer(neuron, n_inputs, count, activation=like.activation, **place)  # type: ignore[arg-type]
        slopes = self.slopes.copy()
        biases = self.values - np.einsum("cki,ci->ck", slopes, self.centre)
        parts = [slopes.transpose(2, 1, 0), biases.T]
        if neuron.form:
            parts.append(self.form.T[:, None])
            # The last map takes the linear and constant terms that move the form off the origin.
            pull = form_gradient(self.form, self.centre)
            slopes[:, -1] -= pull
            biases[:, -1] += (pull * self.centre).sum(1) / 2
        if neuron.n_scalars:
            parts.append(self.scalars.T)
        for parameter, values in zip(layer.parameters(), parts, strict=True):
            layer.by_neuron(parameter).copy_(torch.from_numpy(values))
        return layer

    @classmethod
    def from_layer(
        cls, layer: GeneralLayer, neurons: np.ndarray, centre: np.ndarray
    ) -> "Candidates":
        """Some of a layer's neurons, each described around its own centre."""

        def own(parameter: torch.Tensor) -> np.ndarray:
            return layer.by_neuron(parameter)[0].cpu().double().numpy().T[neurons]

        slopes, biases = map(own, layer.maps.parameters())
        values = biases[..., 0] + np.einsum("cki,ci->ck", slopes, centre)
        form = scalars = np.zeros((len(neurons), 0))
        if layer.form is not None:
            form = own(layer.form.weight)[:, 0]
            pull = form_gradient(form, centre)
            slopes[:, -1] += pull
            values[:, -1] += (pull * centre).sum(1) / 2
        if layer.scalars is not None:
            scalars = own(layer.scalars.value)[..., 0]
        return cls(centre, slopes, values, form, scalars, np.zeros(len(neurons)))


def form_gradient(form: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The gradient of each xᵀQx at its own x, for diagonal or full Qs."""
    if form.shape == x.shape:
        return 2 * form * x
    square = form.reshape(*x.shape, x.shape[1])
    return np.einsum("cij,cj->ci", square + square.transpose(0, 2, 1), x)


def log_uniform(
    rng: np.random.Generator, low: float, high: float | np.ndarray, size: int
) -> np.ndarray:
    return np.exp(rng.uniform(np.log(low), np.log(high), size))
