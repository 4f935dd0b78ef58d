"""Models from given means, covariances and priors: their rule, draws and Bayes error."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from quadric.covariance import FullScatter, Scatter
from quadric.data.frames import as_frame
from quadric.data.labels import encode
from quadric.data.parameters import as_draws, as_finite, as_names, as_symmetric
from quadric.data.rows import Data, as_rows
from quadric.data.schema import Schema
from quadric.decide.decisions import class_priors
from quadric.distributions import Gaussian, Seed
from quadric.errors import InputError, listed
from quadric.inference.arguments import definite
from quadric.model import Model
from quadric.moments import ClassMoments
from quadric.moments.statistics import Statistics

_WEIGHT = 2.0**30  # of the rarest class: so many rows that every law is that of known parameters
_CELLS = 1 << 20


class BayesError(NamedTuple):
    """The least possible share of errors. The true one is within `accuracy`; 0 means exact."""

    error: float
    accuracy: float

    def __float__(self) -> float:
        return self.error


def from_parameters(
    blank: Model, means: Data, covariances: Data, priors: Any, classes: Data, names: Any
) -> Model:
    """The model of no rows, whose moments are those of these Gaussians."""
    if names is None and (frame := as_frame(means)) is not None:
        names = frame.names
    centres = _centres(means)
    count, width = centres.shape
    labels, places = encode(np.arange(count) if classes is None else classes)
    if len(places) != count or len(labels) != count or places.min() < 0:
        raise InputError(f"classes must be {count} different labels, one for each mean.")
    order = np.argsort(places)
    shares = class_priors("equal" if priors is None else priors, labels[places], np.ones(count))
    weight = _WEIGHT * np.maximum(shares / max(shares.min(), 1e-9), 1)[order]
    structure, spread = blank.family.needs.scatter, as_finite(covariances, "covariances", 0)
    # One variance needs no matrix of the features' size.
    size = width if structure.correlated or spread.ndim > 1 else 1
    matrices = _matrices(spread, count, size)[order]
    moments = replace(
        ClassMoments.empty(labels, width, structure),
        count=weight,
        mean=centres[order],
        scatter=_scatter(structure, matrices, weight, width),
    )
    statistics = Statistics(blank.family.needs, Schema(width, as_names(names, width)), moments)
    by_label = dict(zip(labels.tolist(), shares[order].tolist(), strict=True))
    return replace(blank, statistics=statistics).with_parameters(priors=by_label).ready()


def draw(model: Model, n: int, rng: Seed) -> tuple[np.ndarray, np.ndarray]:
    """Rows (n, d) and labels (n,) from the given Gaussians, in the priors' proportions."""
    gaussians, random = _gaussians(model), np.random.default_rng(rng)
    codes = random.choice(len(gaussians), as_draws(n), p=model.priors)
    rows = np.empty((n, model.schema.width))
    for k, gaussian in enumerate(gaussians):
        rows[codes == k] = gaussian.sample(int(np.sum(codes == k)), random)
    return rows, model.labels[codes]


def bayes_error(model: Model, draws: int, rng: Seed) -> BayesError:
    """By formula for two classes of one covariance, and otherwise by simulation."""
    if as_draws(draws) < 100:
        raise InputError(f"draws must be at least 100, not {draws}.")
    possible = np.flatnonzero(model.priors)
    gaussians, priors = [_gaussians(model)[k] for k in possible], model.priors[possible]
    if len(gaussians) == 1:
        return BayesError(0.0, 0.0)
    if len(gaussians) == 2 and _equal(gaussians[1].covariance, gaussians[0].covariance):
        distance = math.sqrt(gaussians[0].squared_distance(gaussians[1].mean[None])[0])
        return BayesError(_error_of_two(distance, *priors), 0.0)
    return _simulated(gaussians, priors, draws, np.random.default_rng(rng))


def _error_of_two(distance: float, first: float, second: float) -> float:
    if distance == 0:
        return float(min(first, second))
    shift = math.log(first / second) / distance
    beyond = [math.erfc((distance / 2 + sign * shift) / math.sqrt(2)) / 2 for sign in (1, -1)]
    return float(first * beyond[0] + second * beyond[1])


def _simulated(
    gaussians: list[Gaussian], priors: np.ndarray, draws: int, random: np.random.Generator
) -> BayesError:
    """The mean of 1 − max p(class | x), which varies less than a count of errors does."""
    error, variance, unseen = 0.0, 0.0, 0.0
    step = max(1, _CELLS // (len(priors) + len(gaussians[0].mean)))
    for gaussian, prior in zip(gaussians, priors, strict=True):
        count = max(math.ceil(draws * prior), 100)
        parts = (gaussian.sample(min(step, count - at), random) for at in range(0, count, step))
        risks = np.concatenate([_risks(gaussians, priors, part) for part in parts])
        error += prior * risks.mean()
        variance += prior**2 * risks.var(ddof=1) / count
        unseen = max(unseen, 3 * prior / count)  # the rule of three, for overlaps that no draw hit
    return BayesError(float(error), float(3 * math.sqrt(variance) + unseen))


def _risks(gaussians: list[Gaussian], priors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    scores = np.array([each.logpdf(as_rows(rows)) for each in gaussians]) + np.log(priors)[:, None]
    return 1 - 1 / np.exp(scores - scores.max(axis=0)).sum(axis=0)


def _gaussians(model: Model) -> list[Gaussian]:
    if not model.given:
        raise InputError(
            "This model's parameters are estimates, and its classes may not be Gaussian. "
            "For its error use leave_one_out, or else build a model with from_parameters."
        )
    moments = model.moments
    count = moments.scatter.gathered(moments.count, np.sum)
    covariances = moments.scatter.matrices() / count[:, None, None]
    return [Gaussian(mean, covariances[k % len(count)]) for k, mean in enumerate(moments.mean)]


def _centres(means: Data) -> np.ndarray:
    centres = as_finite(means, "means", 1)
    centres = centres[:, None] if centres.ndim == 1 else centres
    if centres.ndim != 2 or len(centres) < 2 or not centres.size:
        raise InputError(
            f"means must be classes × features, for two classes or more, not {np.shape(means)}."
        )
    return centres


def _matrices(given: np.ndarray, classes: int, width: int) -> np.ndarray:
    """(K, d, d), from that, one matrix, one variance, or a variance for each class."""
    FullScatter.check_size(classes, width)
    if given.shape in ((), (width, width)):
        shared = definite(as_symmetric(given, width, "covariances"), "covariances")
        return np.broadcast_to(shared, (classes, width, width))
    if given.shape not in ((classes,), (classes, width, width)):
        shapes = listed([(classes, width, width), (width, width), (classes,)]).replace('"', "")
        raise InputError(
            f"covariances has shape {given.shape}, but must be a number or one of {shapes}."
        )
    named = ((each, f"covariances[{k}]") for k, each in enumerate(given))
    return np.array([definite(as_symmetric(each, width, name), name) for each, name in named])


def _scatter(
    structure: type[Scatter], matrices: np.ndarray, weight: np.ndarray, width: int
) -> Scatter:
    """The scatter of these covariances, if the structure is that of a model which can have them."""
    remedy = "QuadraticDiscriminant.from_parameters takes any covariances."
    full = FullScatter(matrices * weight[:, None, None])
    if not structure.correlated:
        if not _equal(matrices, matrices[0, 0, 0] * np.eye(matrices.shape[1])):
            raise InputError(f"This model has one variance for all classes and features. {remedy}")
        return structure.zeros(len(weight), width).plus_diagonal(full.diagonal)
    if not (structure.per_class or _equal(matrices, matrices[0])):
        raise InputError(f"This model has one covariance for all classes. {remedy}")
    return full if structure.per_class else full.pooled()


def _equal(matrices: np.ndarray, matrix: np.ndarray) -> bool:
    spread = np.sqrt(matrix.diagonal())
    return bool((np.abs(matrices - matrix) <= 1e-12 * np.outer(spread, spread)).all())
