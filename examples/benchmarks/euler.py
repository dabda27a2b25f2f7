"""Solve the Titarev–Toro problem and write the profile behind `make_shock_turbulence`.

Finite-difference WENO5 (Jiang and Shu) on characteristic fields, with Lax–Friedrichs flux
splitting and third-order Runge–Kutta. Usage: python euler.py profile.npy
"""

import sys

import numpy as np

GAMMA = 1.4
CFL = 0.6


def initial_state(x: np.ndarray) -> np.ndarray:
    shocked = x < -4.5
    density = np.where(shocked, 1.515695, 1 + 0.1 * np.sin(20 * np.pi * x))
    velocity = np.where(shocked, 0.523346, 0.0)
    pressure = np.where(shocked, 1.805, 1.0)
    energy = pressure / (GAMMA - 1) + density * velocity**2 / 2
    return np.stack([density, density * velocity, energy])


def primitives(state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Velocity, pressure and sound speed."""
    velocity = state[1] / state[0]
    pressure = (GAMMA - 1) * (state[2] - state[1] * velocity / 2)
    return velocity, pressure, np.sqrt(GAMMA * pressure / state[0])


def weno5(stencil: list[np.ndarray]) -> np.ndarray:
    """The value on the face after the middle one of five cells, ordered along the wind."""
    a, b, c, d, e = stencil
    estimates = (2 * a - 7 * b + 11 * c, -b + 5 * c + 2 * d, 2 * c + 5 * d - e)
    roughness = (
        13 / 12 * (a - 2 * b + c) ** 2 + (a - 4 * b + 3 * c) ** 2 / 4,
        13 / 12 * (b - 2 * c + d) ** 2 + (b - d) ** 2 / 4,
        13 / 12 * (c - 2 * d + e) ** 2 + (3 * c - 4 * d + e) ** 2 / 4,
    )
    weights = [g / (1e-6 + r) ** 2 for g, r in zip((0.1, 0.6, 0.3), roughness, strict=True)]
    return sum(w * v for w, v in zip(weights, estimates, strict=True)) / (6 * sum(weights))


def eigenvectors(state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Left and right eigenvectors of the flux's Jacobian, each (3, 3, cells)."""
    u, pressure, c = primitives(state)
    enthalpy, one = (state[2] + pressure) / state[0], np.ones_like(u)
    right = [[one, one, one], [u - c, u, u + c], [enthalpy - u * c, u**2 / 2, enthalpy + u * c]]
    b = (GAMMA - 1) / c**2
    k = b * u**2 / 2
    left = [
        [(k + u / c) / 2, -(b * u + 1 / c) / 2, b / 2],
        [1 - k, b * u, -b],
        [(k - u / c) / 2, -(b * u - 1 / c) / 2, b / 2],
    ]
    return np.array(left), np.array(right)


def rate_of_change(state: np.ndarray, dx: float) -> np.ndarray:
    faces = state.shape[1] + 1
    padded = np.pad(state, ((0, 0), (3, 3)), mode="edge")
    # The shock never reaches the right end, so the density wave there stays as it began.
    padded[:, -3:] = initial_state(5 + dx * (np.arange(3) + 0.5))
    u, pressure, c = primitives(padded)
    flux = np.stack([padded[1], padded[1] * u + pressure, (padded[2] + pressure) * u])
    speeds = np.abs([u - c, u, u + c]).max(axis=1, keepdims=True)
    left, right = eigenvectors((padded[:, 2:-3] + padded[:, 3:-2]) / 2)
    fields, fluxes = (
        [np.einsum("ijn,jn->in", left, values[:, k : k + faces]) for k in range(6)]
        for values in (padded, flux)
    )
    rightward = weno5([(fluxes[k] + speeds * fields[k]) / 2 for k in range(5)])
    leftward = weno5([(fluxes[k] - speeds * fields[k]) / 2 for k in range(5, 0, -1)])
    return -np.diff(np.einsum("ijn,jn->in", right, rightward + leftward)) / dx


def solve(n_cells: int = 5000, duration: float = 5.0) -> np.ndarray:
    """The density at the centres of equal cells on [-5, 5]."""
    dx = 10 / n_cells
    state = initial_state(-5 + dx * (np.arange(n_cells) + 0.5))
    remaining = duration
    while remaining > 0:
        velocity, _, sound = primitives(state)
        dt = min(CFL * dx / np.max(np.abs(velocity) + sound), remaining)
        first = state + dt * rate_of_change(state, dx)
        second = (3 * state + first + dt * rate_of_change(first, dx)) / 4
        state = (state + 2 * (second + dt * rate_of_change(second, dx))) / 3
        remaining -= dt
    return state[0]


if __name__ == "__main__":
    np.save(sys.argv[1], solve().astype(np.float32))
