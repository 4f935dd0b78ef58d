"""Newton's method for a smooth loss plus a quadratic, with some coordinates kept from below 0."""

from typing import NamedTuple

import numpy as np

from quadric.families.auto.cross_entropy import CrossEntropy


class Objective(NamedTuple):
    """level + slope·θ + θ·curvature·θ/2, plus the `entropy` at that `tail`.

    The first `members` coordinates of θ must not be negative.
    """

    entropy: CrossEntropy
    tail: float
    level: float
    slope: np.ndarray
    curvature: np.ndarray
    members: int

    def value(self, point: np.ndarray) -> float:
        """The objective at a point."""
        quadratic = self.level + self.slope @ point + point @ self.curvature @ point / 2
        return quadratic + self.entropy.value(point, self.tail)

    def derivatives(self, point: np.ndarray, exact: bool) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and a positive definite Hessian, at the point of the last `value`."""
        gradient = self.slope + self.curvature @ point
        more, hessian = self.entropy.derivatives(exact)
        if exact and np.linalg.eigvalsh(self.curvature + hessian)[0] <= 0:
            hessian = self.entropy.derivatives(exact=False)[1]
        return gradient + more, self.curvature + hessian


class Minimum(NamedTuple):
    """Where an objective is least, and its value there."""

    objective: Objective
    point: np.ndarray
    value: float


def minimise(objective: Objective, point: np.ndarray, allowed: np.ndarray) -> Minimum:
    """From `point`, moving only the coordinates that are `allowed`."""
    value, near = objective.value(point), False
    for _ in range(50):
        gradient, hessian = objective.derivatives(point, exact=near)
        target = hessian @ point - gradient
        step = _least_of_quadratic(hessian, target, point, objective.members, allowed) - point
        promised = -gradient @ step
        for length in (1, 1 / 2, 1 / 4, 1 / 16, 1 / 64, 1 / 1024):
            trial = objective.value(point + length * step)
            if trial <= value - 0.1 * length * promised + 1e-10:
                break
        else:
            break
        point, value, near = point + length * step, trial, promised < 1
        if promised * length < 1e-5:
            break
    return Minimum(objective, point, value)


def _least_of_quadratic(
    matrix: np.ndarray, target: np.ndarray, point: np.ndarray, members: int, allowed: np.ndarray
) -> np.ndarray:
    """Minimise x·matrix·x/2 − target·x with x[:members] ≥ 0, by active sets from `point`."""
    bounded = np.arange(len(point)) < members
    free = allowed & (~bounded | (point > 0))
    for _ in range(4 * members):
        at, trial = np.flatnonzero(free), np.zeros(len(point))
        trial[at] = np.linalg.solve(matrix[at[:, None], at], target[at])
        if (crossing := np.flatnonzero(trial[:members] < 0)).size:
            reach = point[crossing] / (point[crossing] - trial[crossing])
            point = point + reach.min() * (trial - point)
            free[crossing[reach.argmin()]] = False
            point = np.where(bounded, np.maximum(point, 0) * free, point)
            continue
        point, urge = trial, (target - matrix @ trial) * (allowed & ~free)
        if urge.max() <= 1e-9:
            break
        free[urge.argmax()] = True
    return point
