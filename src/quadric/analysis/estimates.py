"""Moments and posteriors from a source of rows, with the information that their gaps withhold."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from quadric.covariance import FullCovariance
from quadric.data.batch import NO_LABELS, Batch
from quadric.data.labels import check_target, locate
from quadric.data.source import Mapped, Source
from quadric.densities import Densities
from quadric.errors import QuadricWarning
from quadric.estimation.regularised import regularised
from quadric.estimation.scaled import ScaledMoments
from quadric.fitting import em
from quadric.fitting.information import missing_information, observed_weights
from quadric.inference import NormalWishart
from quadric.moments import ClassMoments, Moments
from quadric.moments.missing import MissingInformation
from quadric.moments.sample import NO_SAMPLE
from quadric.moments.statistics import Needs, Statistics

_LEAST_FREEDOM = 10  # residual degrees of freedom from which rows can fill their own gaps
_WHOLE = Needs(most_dense=np.inf)  # a posterior is of the whole matrix


def remote_moments(source: Source) -> Moments:
    """The moments of rows that stay where they are; with gaps, under the likeliest Gaussian."""
    first = source.fold(_without_rows)
    if not first.incomplete.rows:
        return Moments.from_classwise(first.moments, first.schema.names)
    found, notes = _completed(first, source, observed_weights(first, source), em.likeliest, 1e-8)
    for note in notes:
        warnings.warn(note, QuadricWarning, stacklevel=3)
    return found[NO_LABELS[0]]


def posteriors(source: Source, prior_of: Callable[[Any], Any]) -> tuple[dict[Any, Any], list[str]]:
    """The posterior of each class that has rows, given the prior of each label, and notes."""
    source = Mapped(source, _without_blank_rows)
    first = source.fold(lambda batch: Statistics.of(batch, _WHOLE))
    observed, lent = observed_weights(first, source), set()
    for k in np.flatnonzero(observed.max(axis=1, initial=0) > first.moments.count):
        label = first.moments.labels[k : k + 1]
        prior = prior_of(label[0])
        if isinstance(prior, NormalWishart) and _too_few(observed[k], prior):
            first = replace(first, moments=first.moments + _as_rows(prior, label))
            observed[k] += prior.strength
            lent.add(label[0])
    found, notes = _completed(first, source, observed, _likeliest_if_any, 1e-7)

    def posterior(label: Any, moments: Moments) -> Any:
        prior = prior_of(label)
        return _after_lending(prior, moments) if label in lent else prior.update(moments)

    return {label: posterior(label, moments) for label, moments in found.items()}, notes


def _completed(
    first: Statistics,
    source: Source,
    observed: np.ndarray,
    estimate: Callable[[ClassMoments], Densities],
    tolerance: float,
) -> tuple[dict[Any, Moments], list[str]]:
    """The moments by EM of each class that has rows, and notes."""
    statistics, notes = em.complete(first, source, estimate, tolerance)
    moments = statistics.moments
    check_target(moments.labels, round(moments.rows.sum()))
    gaps = moments.count[:, None] - observed[locate(moments.labels, first.moments.labels)]
    gaps[gaps < 1e-12 * moments.count[:, None]] = 0  # the rounding of weights
    found = {}
    for k, missing in enumerate(missing_information(moments, gaps, first, source)):
        own = moments.only(np.arange(len(gaps)) == k)
        found[moments.labels[k]] = Moments.from_classwise(own, first.schema.names, missing=missing)
    return found, notes


def _without_rows(batch: Batch) -> Statistics:
    return replace(Statistics.of(batch, replace(_WHOLE, local=False)), sample=NO_SAMPLE)


def _likeliest_if_any(moments: ClassMoments) -> Densities:
    """Regularised where a class has too few complete rows for its likelihood to have a peak."""
    return regularised(ScaledMoments(moments), 0, 0, "ml").gaussians


def _without_blank_rows(batch: Batch) -> Batch:
    """A row of nothing but gaps is no row."""
    if not np.isnan(batch.rows.array[:, 0]).any():
        return batch
    return batch.without(np.isnan(batch.rows.array).all(axis=1))


def _too_few(observed: np.ndarray, prior: NormalWishart) -> bool:
    """Whether new rows are too few to fill their own gaps, and the prior's rows are more."""
    enough = min(len(observed) + _LEAST_FREEDOM, (prior.strength - prior.missing.cells).min())
    return prior.of_rows_alone and observed.min() < enough


def _as_rows(prior: NormalWishart, label: np.ndarray) -> ClassMoments:
    moments = Moments(prior.strength, prior.mean, prior.inverse_scale).classwise
    assert moments is not None
    return replace(moments, labels=label)


def _after_lending(prior: NormalWishart, both: Moments) -> NormalWishart:
    """The posterior from the moments of the prior's rows and of new ones, completed together."""
    # What is filled in repeats the prior's errors, which therefore weigh more.
    filled = both.missing.cells
    growth = (1 + _severity(prior) * filled / (both.count - filled)) ** 2
    old = prior.missing
    carried = MissingInformation(
        old.cells + 0 * growth, old.mean * growth, old.spread * np.maximum.outer(growth, growth)
    )
    both = Moments.from_classwise(both.classwise, both.names, missing=both.missing + carried)
    return NormalWishart.reference(prior.names or len(prior.mean)).update(both)


def _severity(prior: NormalWishart) -> np.ndarray:
    """How many times more each column's gaps have cost than if they fell completely at random.

    At random, a mean's excess is the odds of a gap times the rows' unexplained share of variance.
    """
    old, scatter = prior.missing, prior.inverse_scale
    if not (old and prior.proper):
        return np.ones(len(scatter))
    unexplained = 1 / (scatter.diagonal() * FullCovariance.of(scatter).precision(0).diagonal())
    odds = old.mean / (prior.strength * unexplained)
    as_if_missing = prior.strength * odds / (1 + odds)
    return np.maximum(as_if_missing / np.where(old.cells > 0, old.cells, np.inf), 1)
