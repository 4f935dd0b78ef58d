"""The priors that `estimate` starts from: typed as options, or none at all."""

from typing import Any, NamedTuple

import numpy as np

from quadric.cli.options import items
from quadric.data.frames import positions
from quadric.errors import InputError, listed
from quadric.inference import GammaPrecision, NormalMean, NormalWishart, WishartPrecision

Belief = NormalMean | GammaPrecision | WishartPrecision | NormalWishart


class Typed(NamedTuple):
    """The options, as they were given."""

    known_mean: str | None
    known_variance: str | None
    prior_count: float | None
    prior_mean: str | None
    prior_sd: str | None

    def check(self, prior: str | None) -> None:
        """Refuse options that do not make one prior, with the file of `--prior`."""
        given = [name for name, value in self._asdict().items() if value is not None]
        if given and prior is not None:
            raise InputError(
                f"{prior} says what is known and believed already.\nLeave out {_flags(given)}."
            )
        if self.known_mean is not None and self.known_variance is not None:
            raise InputError("With mean and variance both known, there is nothing to estimate.")
        unknown = {"prior_mean": self.known_mean is None, "prior_sd": self.known_variance is None}
        wanted = ["prior_count", *(name for name, needed in unknown.items() if needed)]
        earlier = [name for name in given if name.startswith("prior")]
        if earlier and earlier != wanted:
            raise InputError(f"Here a prior takes {_flags(wanted)}, not {_flags(earlier)}.")

    def belief(self, names: tuple[str, ...]) -> Belief:
        """The prior for these columns."""
        count = self.prior_count
        if self.known_variance is not None:
            noise = self._values("known_variance", names, positive=True)
            if count is None:
                return NormalMean.reference(noise, names)
            mean = self._values("prior_mean", names)
            return NormalMean.from_observations(count, mean, noise, names=names)
        if count is not None and count <= len(names) - 1:
            raise InputError(
                f"--prior-count must be above {len(names) - 1} for {len(names)} columns.\n"
                "For a weaker prior, choose fewer columns with --features."
            )
        if self.known_mean is not None:
            return self._with_known_mean(names)
        if count is None:
            return NormalWishart.reference(names)
        mean, sd = self._values("prior_mean", names), self._values("prior_sd", names, positive=True)
        return NormalWishart.from_observations(count, mean, sd**2, names=names)

    def _with_known_mean(self, names: tuple[str, ...]) -> GammaPrecision | WishartPrecision:
        kind = GammaPrecision if len(names) == 1 else WishartPrecision
        mean: Any = self._values("known_mean", names)
        if self.prior_count is None:
            return kind.reference(mean, names=names)
        sd: Any = self._values("prior_sd", names, positive=True).squeeze()
        return kind.from_observations(self.prior_count, mean, sd**2, names=names)

    def _values(self, option: str, names: tuple[str, ...], positive: bool = False) -> np.ndarray:
        """A number for each column, from one for all, a list in order, or COLUMN=NUMBER pairs."""
        pairs = [item.rpartition("=") for item in items(getattr(self, option))]
        form = (
            f"{_flags([option])} takes one number{' above 0' * positive}, or one for each of "
            f"{listed(names)}: in order, or as COLUMN=NUMBER."
        )
        try:
            values = np.array([float(number) for *_, number in pairs])
        except ValueError:
            raise InputError(form) from None
        named = [name.strip() for name, sign, _ in pairs if sign]
        if named:
            positions(named, names)
        fits = sorted(named) == sorted(names) if named else len(values) in (1, len(names))
        usable = np.isfinite(values).all() and not (positive and (values <= 0).any())
        if not (fits and usable and len(named) in (0, len(values))):
            raise InputError(form)
        return values[positions(names, named)] if named else np.resize(values, len(names))


def what_is_known(belief: Belief) -> str | None:
    """ "mean", "variance", or None if both are estimated."""
    if isinstance(belief, NormalWishart):
        return None
    return "variance" if isinstance(belief, NormalMean) else "mean"


def reference_like(belief: Belief) -> Belief:
    """The prior of no earlier rows that knows what this one knows, for a group that is new."""
    features = belief.names or np.size(belief.mean)
    if isinstance(belief, NormalWishart):
        return NormalWishart.reference(features)
    if isinstance(belief, NormalMean):
        return NormalMean.reference(belief.noise, features)
    return belief.reference(belief.mean, names=belief.names)


def _flags(options: list[str]) -> str:
    return " and ".join(f"--{name.replace('_', '-')}" for name in options)
