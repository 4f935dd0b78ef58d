"""What the flexible model chose, and whether it has outgrown its basis, in words."""

import numpy as np

from quadric.data.labels import locate
from quadric.errors import listed
from quadric.families.flexible.basis import LARGE, Basis
from quadric.families.flexible.blend import SoftBlend
from quadric.families.flexible.members import KINDS
from quadric.families.flexible.moments import BasisMoments
from quadric.families.training import Training

_GROWTH = 4  # times the rows of a small sample
_STRANGE_SHARE = 0.1  # of the rows, which may be of a kind that the basis has not seen
_MOST_NAMED = 3


def in_words(basis: Basis, sums: BasisMoments, blend: SoftBlend) -> list[str]:
    """A line for each kind of member that counts, largest first, and what the basis stands on."""
    subclasses = len(sums.views.get("parts", sums.views["cells"]).labels)
    count = len(basis.products)
    products = f" and {count} product{'s' * (count > 1)} of them" * bool(count)
    titles = {
        "cells": "Gaussian models of the columns",
        "scores": "Gaussian models of the columns' normal scores",
        "parts": f"mixtures of {subclasses} subclasses",
        "ramps": f"{len(basis.columns.owners)} ramps and steps{products}",
        "bumps": f"{len(basis.bumps.centres)} bumps",
        "levels": "the frequencies in categories of many levels",
    }
    total = max(blend.weights.sum(), 1e-300)
    shares = sorted(
        ((blend.weights[kind == KINDS].sum() / total, kind) for kind in titles), reverse=True
    )
    lines = [f"{share:.0%} {titles[kind]}" for share, kind in shares if share >= 0.005]
    return [
        *(lines or ["No member beat the priors."]),
        *_interactions(basis),
        f"Knots and centres were chosen on {basis.rows:,} distinct rows.",
    ]


def signs_of_outgrowing(basis: Basis, sums: BasisMoments, model: Training) -> list[str]:
    """A note for each way in which later rows call for a new basis."""
    moments, fixed = model.scaled.moments, basis.columns.schema
    total, causes = moments.count.sum(), []
    if basis.rows <= LARGE and moments.rows.sum() > _GROWTH * basis.stood_for:
        causes.append(
            f"it has over {_GROWTH} times the {basis.stood_for:,.0f} rows that it began with"
        )
    if sums.fenced > (basis.fenced_share + _STRANGE_SHARE) * total:
        causes.append("many rows lie beyond its knots")
    later = locate(moments.labels, basis.subclasses.labels) < 0
    if moments.count[later].sum() > _STRANGE_SHARE * total:
        causes.append("many rows are of classes that came later")
    for at, category in model.encoding.schema.categories.items():
        counts = model.frequencies.counts[at].sum(axis=0)
        later = ~np.isin(category.identifiers, fixed.categories[at].identifiers)
        if not category.counted and counts[later].sum() > _STRANGE_SHARE * counts.sum():
            causes.append(f'many rows have levels of "{fixed.shown_names[at]}" that came later')
    return [
        f"The model has outgrown its knots and centres: {cause}. Fit it again to all the rows."
        for cause in causes
    ]


def _interactions(basis: Basis) -> list[str]:
    """The first few sets of columns whose steps are multiplied."""
    columns, steps = basis.columns, len(basis.columns.owners)
    sets = (np.unique(columns.sources[each[each < 2 * steps] % steps]) for each in basis.products)
    names = (
        " × ".join(columns.schema.shown_names[at] for at in each) for each in sets if len(each) > 1
    )
    first = list(dict.fromkeys(names))[:_MOST_NAMED]
    return [f"The strongest interactions are {listed(first)}."] if first else []
