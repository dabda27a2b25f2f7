"""Backpropagation written out, for the built-in neurons with SiLU on a CPU.

On a small network, autograd spends most of a step on overhead and on moving memory. NumPy has less
overhead, and faster products of small matrices. Values are (members, features, rows), so that each
of a neuron's terms is contiguous. Biases and the embedding's scales are folded into the matrices.
"""

from collections.abc import Callable

import numpy as np
import torch

from sklearn_gtnn.nn import Architecture, neurons

#: Parameters, or their gradients, by their names in `Network`.
Arrays = dict[str, np.ndarray]


def _gaussian(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    bump = np.exp(-0.5 * z * z)
    return bump, -z * bump


def _wavelet(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    bump, slope = _gaussian(z)
    return (1 - z * z) * bump, (3 - z * z) * slope


#: psi and its derivative, for the neurons whose psi bends its one map.
_CURVES: dict[type, Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]] = {
    neurons.Trigonometric: lambda z: (np.sin(z), np.cos(z)),
    neurons.Gaussian: _gaussian,
    neurons.Wavelet: _wavelet,
}


def is_written_out(shape: Architecture) -> bool:
    def is_known(neuron: neurons.Neuron) -> bool:
        if type(neuron) is neurons.Cubic:
            return neuron.form is None
        kinds = neurons.Affine, neurons.Quadratic, *_CURVES
        return type(neuron) in kinds and not neuron.n_scalars

    is_plain = shape.activation == "silu" and shape.form == "stacked" and not shape.warped
    return is_plain and all(map(is_known, shape.neurons))


class Backpropagation:
    """For batches of `n_rows` that the members share. It writes into `gradients`."""

    def __init__(self, shape: Architecture, gradients: Arrays, n_rows: int) -> None:
        self.layers = [
            _Layer(f"layers.{index}", neuron, gradients, n_rows)
            for index, (neuron, _, _) in enumerate(shape.general_layers)
        ]
        self.maps = [*(layer.map for layer in self.layers), _Map("output", gradients, n_rows)]
        has_waves = shape.embedded and shape.n_free
        self.waves = _Waves(shape, self.maps[0], gradients) if has_waves else None
        self.monotone = _Monotone(shape, gradients, n_rows) if shape.signs else None
        self.free = shape.free_inputs

    def forward(self, weights: Arrays, x: np.ndarray) -> np.ndarray:
        """As `Network.member_outputs`."""
        x = whole = np.ascontiguousarray(x.T)
        if self.monotone:
            x = whole[self.free]
        for part in self.maps:
            part.load(weights)
        if self.waves:
            self.waves.forward(weights, x)
        else:
            self.maps[0].given[:] = x
        for layer, following in zip(self.layers, self.maps[1:], strict=True):
            layer.forward(weights, following.given)
        line = _transposed(weights["skip.weight"]) @ x if self.waves else 0
        if self.monotone:
            line = line + self.monotone.forward(weights, whole, self.maps[-1].given)
        return _transposed(self.maps[-1].forward() + line)

    def backward(self, weights: Arrays, by_outputs: np.ndarray) -> None:
        """The gradients of all but the linear path."""
        self.maps[-1].by_result[:] = _transposed(by_outputs)
        by_hidden = self.monotone and self.monotone.backward(self.maps[-1].by_result)
        for layer, following in zip(self.layers[::-1], self.maps[:0:-1], strict=True):
            following.differentiate()
            gradient = following.backward()
            if by_hidden is not None and following is self.maps[-1]:
                gradient += by_hidden
            layer.backward(following.given, gradient)
        self.maps[0].differentiate()
        if self.waves:
            self.waves.backward(weights)


class _Map:
    """A `Linear`, whose bias is the weight of one more input that is always 1."""

    def __init__(self, name: str, gradients: Arrays, n_rows: int) -> None:
        self.names = f"{name}.weight", f"{name}.bias"
        self.by_weight, self.by_bias = (gradients[name] for name in self.names)
        (n_members, n_inputs, n_outputs), dtype = self.by_weight.shape, self.by_weight.dtype
        self.padded = np.ones((n_members, n_inputs + 1, n_rows), dtype)
        self.matrix = np.empty((n_members, n_inputs + 1, n_outputs), dtype)
        self.given, self.weight = self.padded[:, :-1], self.matrix[:, :-1]
        self.result, self.by_result = np.empty((2, n_members, n_outputs, n_rows), dtype)

    def load(self, weights: Arrays) -> None:
        np.concatenate([weights[name] for name in self.names], 1, out=self.matrix)

    def forward(self) -> np.ndarray:
        return np.matmul(_transposed(self.matrix), self.padded, out=self.result)

    def differentiate(self) -> None:
        gradient = self.padded @ _transposed(self.by_result)
        self.by_weight[:], self.by_bias[:] = gradient[:, :-1], gradient[:, -1:]

    def backward(self) -> np.ndarray:
        # NumPy is slow at a product with an inner size of 1.
        is_outer = self.weight.shape[2] == 1
        return self.weight * self.by_result if is_outer else self.weight @ self.by_result


class _Layer:
    def __init__(self, name: str, neuron: neurons.Neuron, gradients: Arrays, n_rows: int) -> None:
        self.slope: np.ndarray | None
        self.map, self.curve = _Map(f"{name}.maps", gradients, n_rows), _CURVES.get(type(neuron))
        self.affine, *self.terms = np.split(self.map.result, 1 + neuron.n_maps, 1)
        self.by_affine, *self.by_terms = np.split(self.map.by_result, 1 + neuron.n_maps, 1)
        self.gate, self.spare = np.empty((2, *self.affine.shape), self.affine.dtype)
        # A low-rank cubic adds strength · projection² for each rank.
        self.rank, self.strengths_name = neuron.n_scalars, f"{name}.scalars.value"
        self.by_strengths = (
            np.split(gradients[self.strengths_name], self.rank, 2) if self.rank else []
        )

    def forward(self, weights: Arrays, result: np.ndarray) -> None:
        self.map.forward()
        transformed, self.pulls = self.affine, []
        if self.terms:
            self.psi, self.slope = (
                self.curve(self.terms[0]) if self.curve else (self.terms[0], None)
            )
            if self.rank:
                strengths = weights[self.strengths_name].reshape(len(result), self.rank, -1, 1)
                strengths = strengths.swapaxes(0, 1)
                self.pulls = list(map(np.multiply, strengths, self.terms[1:]))
                self.psi = sum(map(np.multiply, self.pulls, self.terms[1:]), self.psi)
            transformed = np.multiply(self.affine, self.psi, out=self.spare)
        # The logistic function. Where exp overflows, it is rightly 0.
        gate = np.exp(np.negative(transformed, out=self.gate), out=self.gate)
        gate += 1
        np.divide(1, gate, out=gate)
        np.multiply(transformed, gate, out=result)

    def backward(self, result: np.ndarray, gradient: np.ndarray) -> None:
        slope = np.subtract(1, self.gate, out=self.spare)
        slope *= result
        slope += self.gate
        np.multiply(gradient, slope, out=gradient if self.terms else self.by_affine)
        if not self.terms:
            return
        np.multiply(gradient, self.psi, out=self.by_affine)
        by_psi = np.multiply(gradient, self.affine, out=self.by_terms[0])
        if self.slope is not None:
            by_psi *= self.slope
        for index, pull in enumerate(self.pulls):
            np.multiply(2 * pull, by_psi, out=self.by_terms[1 + index])
            squares = self.terms[1 + index] ** 2
            self.by_strengths[index][:, 0] = np.einsum("mnr,mnr->mn", by_psi, squares)


class _Waves:
    """A `PeriodicEmbedding`, which writes into the inputs of the `first` map."""

    def __init__(self, shape: Architecture, first: _Map, gradients: Arrays) -> None:
        self.first = first
        self.by_frequencies, self.by_phases, self.by_scales = _of_embedding(gradients)
        self.clipped, self.cosines = np.split(first.given, [shape.n_free], 1)
        self.weight = first.weight[:, shape.n_free :]
        self.angles, self.spare = np.empty((2, *self.cosines.shape), first.given.dtype)
        # torch's sine is the faster.
        self.tensors = torch.from_numpy(self.angles), torch.from_numpy(self.spare)
        self.sources = np.array(shape.wave_inputs, dtype=int)

    def forward(self, weights: Arrays, x: np.ndarray) -> None:
        frequencies, phases, scales = map(_transposed, _of_embedding(weights))
        self.clipped[:] = x = x / np.sqrt(1 + x * x / 9)
        self.inputs = x[self.sources]
        np.multiply(self.inputs, frequencies, out=self.angles)
        self.angles += phases
        torch.cos(self.tensors[0], out=self.tensors[1])
        self.cosines[:] = self.spare
        self.first.weight *= scales

    def backward(self, weights: Arrays) -> None:
        first = self.first
        self.tensors[0].sin_()
        by_angles = np.matmul(-self.weight, first.by_result, out=self.spare)
        by_angles *= self.angles
        np.einsum("mwr->mw", by_angles, out=self.by_phases[:, 0])
        np.einsum("mwr,wr->mw", by_angles, self.inputs, out=self.by_frequencies[:, 0])
        np.einsum("mio,mio->mi", first.by_weight, weights[first.names[0]], out=self.by_scales[:, 0])
        first.by_weight *= _transposed(_of_embedding(weights)[2])


class _Monotone:
    """A `MonotoneLayer`."""

    def __init__(self, shape: Architecture, gradients: Arrays, n_rows: int) -> None:
        self.gradients, self.inputs = _of_monotone(gradients), shape.constrained_inputs
        by_total, n_terms = self.gradients["total.weight"], shape.widths[-1]
        self.signs = np.array(shape.signs, by_total.dtype)[self.inputs, None]
        self.sources = np.tile(np.arange(len(self.inputs)), shape.n_steps)
        self.values = np.empty((*by_total.shape[:2], n_rows), by_total.dtype)
        self.terms, self.rising = np.split(self.values, [n_terms], 1)
        self.plain, self.steps = np.split(self.rising, [len(self.inputs)], 1)

    def forward(self, weights: Arrays, x: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        self.weights = own = _of_monotone(weights)
        self.plain[:] = x = x[self.inputs] * self.signs
        self.hidden, self.slopes = hidden, _transposed(np.exp(own["log_slopes.value"]))
        self.distances = x[self.sources] - _transposed(own["centers.value"])
        self.distances *= self.slopes
        np.tanh(self.distances, out=self.steps)
        self.inner, self.outer = _softplus(own["terms.weight"]), _softplus(own["total.weight"])
        self.context = _transposed(own["context.weight"]) @ hidden
        gates, sums = np.split(self.context, 2, 1)
        sums += _transposed(self.inner) @ self.rising
        sums += _transposed(own["terms.bias"])
        self.gates, self.tanh = _softplus(gates), np.tanh(sums)
        np.multiply(self.gates, self.tanh, out=self.terms)
        return _transposed(self.outer) @ self.values

    def backward(self, by_outputs: np.ndarray) -> np.ndarray:
        """Returns the gradient by the last hidden layer."""
        by, n_terms, n_steps = self.gradients, self.terms.shape[1], self.steps.shape[1]
        by["total.weight"][:] = self.values @ _transposed(by_outputs) * _softplus_slope(self.outer)
        is_outer = by_outputs.shape[1] == 1
        by_values = self.outer * by_outputs if is_outer else self.outer @ by_outputs
        by_gates, by_sums = np.split(by_context := self.context, 2, 1)
        np.multiply(_softplus_slope(self.gates), self.tanh, out=by_gates)
        by_gates *= by_values[:, :n_terms]
        np.subtract(self.gates, self.terms * self.tanh, out=by_sums)
        by_sums *= by_values[:, :n_terms]
        by["terms.weight"][:] = self.rising @ _transposed(by_sums) * _softplus_slope(self.inner)
        np.einsum("mkr->mk", by_sums, out=by["terms.bias"][:, 0])
        by["context.weight"][:] = self.hidden @ _transposed(by_context)
        by_distances = self.inner[:, len(self.inputs) :] @ by_sums
        by_distances += by_values[:, by_values.shape[1] - n_steps :]
        by_distances *= 1 - self.steps * self.steps
        np.einsum("msr,msr->ms", by_distances, self.distances, out=by["log_slopes.value"][:, 0])
        by["centers.value"][:, 0] = np.einsum("msr->ms", by_distances) * -self.slopes[..., 0]
        return self.weights["context.weight"] @ by_context


def _softplus(z: np.ndarray) -> np.ndarray:
    return np.maximum(z, 0) + np.log(1 + np.exp(-np.abs(z)))


def _softplus_slope(value: np.ndarray) -> np.ndarray:
    """As a function of its value."""
    return 1 - np.exp(-value)


def _of_monotone(arrays: Arrays) -> Arrays:
    return {name.removeprefix("monotone."): values for name, values in arrays.items()}


def _of_embedding(arrays: Arrays) -> list[np.ndarray]:
    return [arrays[f"embedding.{name}.value"] for name in ("frequencies", "phases", "scales")]


def _transposed(values: np.ndarray) -> np.ndarray:
    return values.swapaxes(1, 2)
