"""What a family may ask of the model that it belongs to."""

from typing import Protocol

import numpy as np

from quadric.data.batch import Batch
from quadric.data.encoding import Encoding
from quadric.decide.decider import Decider
from quadric.estimation.frequencies import Frequencies
from quadric.estimation.regularised import Estimate
from quadric.estimation.scaled import ScaledMoments


class Seen(Protocol):
    """What a model knows of its rows after one pass."""

    @property
    def scaled(self) -> ScaledMoments:
        """The class moments."""

    @property
    def encoding(self) -> Encoding:
        """Turns rows into the features that the moments are of."""

    @property
    def sample(self) -> Batch | None:
        """The sampled rows, in the schema's columns and coded by the model's classes."""

    @property
    def fading(self) -> float:
        """What each new row multiplies the weights of earlier ones by."""


class Training(Seen, Protocol):
    """A fitted classifier, which works out each of these once."""

    @property
    def frequencies(self) -> Frequencies:
        """The levels of the categories, by class."""

    @property
    def priors(self) -> np.ndarray:
        """The classes' prior probabilities, (K,)."""

    @property
    def estimate(self) -> Estimate:
        """The family's own `estimate`."""

    def refitted(self, batch: Batch) -> Decider:
        """The rule of the same family and priors, fitted afresh to other rows."""
