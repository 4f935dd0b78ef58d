"""Finding a root from noisy observations, one at a time."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from quadric.data.device import to_host
from quadric.data.parameters import as_finite, as_number
from quadric.data.rows import Data, as_rows
from quadric.errors import InputError, QuadricWarning
from quadric.inference.summaries import Value
from quadric.moments.sequential import brief

_REMEDY = "The function must fall as the estimate rises: check its sign, the step and the start."


class Diverged(InputError):
    """A run whose estimate is no longer finite."""


class RobbinsMonro:
    """The θ at which `function(θ, observation)` is zero on average.

    Observation n moves θ by `step` × function(θ, observation) / n^`decay`. With the score of a
    model as the function, this is sequential maximum likelihood.

    >>> RobbinsMonro(lambda mean, x: x - mean, start=0.0).update([1.0, 2.0, 6.0]).estimate
    3.0

    Args:
        function: Returns the shape of θ, and on average points towards the root.
        start: A number or an array.
        step: A positive number, or one for each element of θ. A function of n = 1, 2, ... is the
            whole schedule, and takes no `decay`.
        decay: Above ½ and at most 1. By default 1, or ⅔ with `average`.
        average: Whether `estimate` is the mean of the iterates (Polyak–Ruppert).
        burn_in: How many of the first iterates to leave out of that mean.

    Attributes:
        count: The number of observations so far.
    """

    def __init__(
        self,
        function: Callable[[Value, Any], Data],
        start: Data,
        *,
        step: Data | Callable[[int], Data] = 1.0,
        decay: float | None = None,
        average: bool = False,
        burn_in: int = 0,
    ) -> None:
        if not callable(function):
            raise InputError("function must be callable, as function(estimate, observation).")
        if callable(step) and decay is not None:
            raise InputError("A step that is a function is the whole schedule. Leave decay out.")
        decay = as_number((2 / 3 if average else 1) if decay is None else decay, "decay")
        if not 0.5 < decay <= 1:
            raise InputError(f"decay must be above 0.5 and at most 1 to converge, not {decay:g}.")
        if not isinstance(burn_in, int | np.integer) or burn_in < 0 or (burn_in and not average):
            raise InputError(f"burn_in must be a count, and needs average=True; it is {burn_in}.")
        self._iterate = self._mean = as_finite(start, "start", 0)
        self.function, self.decay, self.average, self.burn_in = function, decay, average, burn_in
        self.step = step if callable(step) else self._checked_step(step)
        self.count = 0
        self._watch = _Watch(self._iterate)

    @property
    def estimate(self) -> Value:
        """The root as now estimated, in the shape of `start`."""
        return _own(self._mean if self.average else self._iterate)

    @property
    def iterate(self) -> Value:
        """The latest θ, which is the estimate unless the iterates are averaged."""
        return _own(self._iterate)

    @property
    def diverging(self) -> bool:
        """Whether the function has kept from zero, or grown, while the count doubled thrice."""
        return self._watch.strikes >= 3

    def add(self, observation: Any) -> Self:
        """Take one step in place, and return self."""
        return self._advance([observation])

    def update(self, observations: Iterable[Any]) -> Self:
        """Take a step for each observation, or row of a table. A failed call takes none."""
        if hasattr(observations, "columns"):
            observations = (row for _, rows in as_rows(observations).host_blocks() for row in rows)
        return self._advance(observations)

    def __repr__(self) -> str:
        state = ", diverging" * self.diverging
        return f"RobbinsMonro(count={self.count}, estimate={brief(self.estimate)}{state})"

    def _advance(self, observations: Iterable[Any]) -> Self:
        run = copy.copy(self)
        run._watch = copy.copy(self._watch)
        with np.errstate(all="ignore"):
            for observation in observations:
                run._take_step(observation)
        if run.diverging and not self.diverging:
            warnings.warn(
                f"The run seems to be diverging: after {run.count} observations the estimate is "
                f"{brief(run.estimate)}, and the function is not nearing zero. {_REMEDY}",
                QuadricWarning,
                stacklevel=3,
            )
        vars(self).update(vars(run))
        return self

    def _take_step(self, observation: Any) -> None:
        self.count = n = self.count + 1
        try:
            pull = to_host(self.function(self.iterate, observation)).astype(np.float64, copy=False)
        except OverflowError as error:
            raise self._diverged(observation) from error
        if pull.shape != self._iterate.shape:
            raise InputError(
                f"function returned shape {pull.shape}, but start has shape {self._iterate.shape}."
            )
        if callable(self.step):
            iterate = self._iterate + self._checked_step(self.step(n)) * pull
        else:
            iterate = self._iterate + self.step * pull / n**self.decay
        if not np.isfinite(iterate).all():
            raise self._diverged(observation)
        averaged = n - self.burn_in
        self._mean = self._mean + (iterate - self._mean) / averaged if averaged > 1 else iterate
        self._iterate = iterate
        self._watch.see(n, pull, iterate)

    def _checked_step(self, step: Data) -> np.ndarray:
        step = as_finite(step, "step", 0)
        if step.shape not in ((), self._iterate.shape) or not (step > 0).all():
            raise InputError(f"step must be above 0, and a number or shaped as start, not {step}.")
        return step

    def _diverged(self, observation: Any) -> InputError:
        if not _is_finite(observation):
            return InputError(f"Observation {self.count} is missing or infinite. Leave it out.")
        return Diverged(
            f"The run diverged at observation {self.count}: the step from {brief(self.iterate)} "
            f"is not finite. {_REMEDY}"
        )


@dataclass
class _Watch:
    """Notices divergence that is too slow to overflow, by comparing spans of doubling length.

    A span earns a strike if the function's mean is clearly not zero and no nearer to it than in
    the last span, or if its spread has quadrupled, as when every step overshoots.
    """

    iterate: np.ndarray
    total: Value = 0.0
    squares: Value = 0.0
    bias: Value = math.inf
    size: Value = math.inf
    strikes: int = 0

    def see(self, n: int, pull: np.ndarray, iterate: np.ndarray) -> None:
        self.total, self.squares = self.total + pull, self.squares + pull * pull
        if n.bit_count() > 1:
            return
        length = (n + 1) // 2
        bias, size = np.abs(self.total) / length, np.sqrt(self.squares / length)
        drifting = (bias**2 * length > 16 * (size**2 - bias**2)) & (bias >= 0.99 * self.bias)
        # At a noiseless root, rounding leaves a steady bias that moves nothing.
        moved = ~np.isclose(iterate, self.iterate, rtol=1e-12, atol=0)
        strike = n >= 16 and (moved & (drifting | (size >= 4 * self.size))).any()
        self.strikes = self.strikes + 1 if strike else 0
        self.iterate, self.bias, self.size, self.total, self.squares = iterate, bias, size, 0.0, 0.0


def _own(values: np.ndarray) -> Value:
    """A number, or a copy that the caller may change."""
    return values.copy() if values.ndim else float(values)


def _is_finite(observation: Any) -> bool:
    """False if the observation, which may be any object, is seen to hold NaN or infinity."""
    if isinstance(observation, tuple | list):
        return all(map(_is_finite, observation))
    array = to_host(observation)
    return array.dtype.kind != "f" or bool(np.isfinite(array).all())
