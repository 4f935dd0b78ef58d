"""How often the 95% intervals of `quadric estimate` hold the truth when a column has gaps.

python benchmarks/intervals.py normal|resumed|small|real [--repeats 2000]

Each line has the coverage of that column's mean, its deviation, and its correlation with the column
on which the gaps may depend. Repeats are groups of one table, as with --by.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes

import quadric as q
from quadric.analysis.estimates import posteriors
from quadric.data.batch import Batch

SLOPES = {"at random": 0, "dependent": 1}
GAPS = [(share, way) for share in (0.3, 0.5) for way in SLOPES]
rng = np.random.default_rng(0)


def coverage(population, sizes, share, way, repeats):
    """Of estimates that go on from files of these `sizes`, drawn with replacement."""
    reference, found = q.NormalWishart.reference(population.shape[1]), {}
    standard = (population[:, 0] - population[:, 0].mean()) / population[:, 0].std()
    pull = SLOPES[way] * standard
    threshold = np.quantile(np.resize(pull, 10**6) + rng.normal(size=10**6), share)
    # EM runs as long as the slowest group needs, which among many tiny ones is very long.
    together = repeats if min(sizes) >= 30 else 1
    for first in range(0, repeats, together):
        for size in sizes:
            chosen = rng.integers(len(population), size=size * together)
            X = population[chosen]
            X[pull[chosen] + rng.normal(size=len(X)) < threshold, 1] = np.nan
            batch = Batch.of(X, first + np.arange(together).repeat(size))
            found |= posteriors(batch, lambda label, known=found: known.get(label, reference))[0]
    intervals = (each.credible_intervals(separately=True) for each in found.values())
    low, high = np.moveaxis([_ends(each) for each in intervals], 2, 0)
    truth = [population[:, 1].mean(), population[:, 1].std(), np.corrcoef(population.T)[0, 1]]
    return ", ".join(f"{100 * share:.1f}" for share in ((low < truth) & (truth < high)).mean(0))


def _ends(found):
    return (
        np.array(found.mean)[:, 1],
        np.array(found.sd)[:, 1],
        np.array(found.correlation)[:, 0, 1],
    )


def cases(only):
    """Each line's title, population and file sizes."""
    normal = rng.multivariate_normal(np.zeros(3), 0.5 + 0.5 * np.eye(3), 10**6)
    if only == "normal":
        yield from ((f"Normal, {size:,} rows", normal, [size]) for size in (30, 100, 1000))
    if only == "resumed":
        yield "Normal, 3 files of 100", normal, [100] * 3
    if only == "small":
        yield "Normal, 50 rows and 5 files of 10", normal, [50] + [10] * 5
    if only == "real":
        penguins = pd.read_csv(Path(__file__).parents[1] / "examples" / "penguins.csv")
        sizes = ["flipper_length_mm", "body_mass_g", "bill_length_mm"]
        adelie = penguins[penguins.species == "Adelie"][sizes].dropna().to_numpy()
        yield "Adélie penguins' mass, 100 rows", adelie, [100]
        yield "Diabetes patients' cholesterol, 100 rows", load_diabetes().data[:, [5, 4, 2]], [100]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", choices=["normal", "resumed", "small", "real"])
    parser.add_argument("--repeats", type=int, default=2000)
    options = parser.parse_args()
    print("| Data | No gaps |", *(f"{share:.0%} {way} |" for share, way in GAPS))
    for title, population, sizes in cases(options.only):
        cells = (
            coverage(population, sizes, *gaps, options.repeats)
            for gaps in [(0, "at random"), *GAPS]
        )
        print(f"| {title} |", *(f"{cell} |" for cell in cells), flush=True)
