"""Filling gaps with their conditional means."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from quadric.covariance.conditioning import incomplete_parts
from quadric.data.device import Array
from quadric.data.rows import Rows
from quadric.densities import Densities


class Imputation(NamedTuple):
    """Rows × features: each gap's conditional mean and standard deviation (0 where observed)."""

    mean: Array
    sd: Array


def impute(
    rows: Rows, densities: Densities, membership: Callable[[np.ndarray], np.ndarray]
) -> Imputation:
    """Impute under a mixture of the densities, weighted by `membership(rows)`, classes × rows."""
    means, spreads = np.empty((rows.length, rows.width)), np.zeros((rows.length, rows.width))
    for part, block in rows.host_blocks():
        rows.refuse_infinity(block, part.start)
        means[part] = block
        for index, gaps in incomplete_parts(block):
            known, first, second = block[index], 0.0, 0.0
            shares, rank = membership(known), densities.covariance.observed_rank(gaps)
            origin = densities.centres[shares.argmax(axis=0)]
            for k, conditional, _ in densities.conditionals(gaps):
                residuals = conditional.fill(known - densities.centres[k])
                variances = conditional.variances() * densities.covariance.live
                if densities.dof is not None:
                    whitened, dof = densities.covariance.whiten(k, residuals), densities.dof[k]
                    widening = np.full(len(known), np.inf)
                    stretched = dof + np.vecdot(whitened, whitened)
                    np.divide(stretched, dof + rank - 2, out=widening, where=dof + rank > 2)
                    variances *= np.where(variances * shares[k, :, None] > 0, widening[:, None], 0)
                guess = densities.centres[k] - origin + residuals
                first = first + shares[k, :, None] * guess
                second = second + shares[k, :, None] * (variances + guess**2)
            means[part][index] = np.where(gaps.missing, origin + first, known)
            spreads[part][index] = np.sqrt(np.maximum(second - first**2, 0) * gaps.missing)
    return Imputation(rows.device.put(means), rows.device.put(spreads))
