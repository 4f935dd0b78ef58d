"""A head on embeddings: ten rows a class, classes added later, and unfamiliar inputs flagged.

Twenty principal components of scikit-learn's handwritten digits (Alpaydin and Kaynak, 1998) stand
in for an encoder, so that nothing is downloaded. benchmarks/embeddings.py uses real embeddings.

Usage: python examples/embedding_head.py [FOLDER]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

import quadric as q

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
LIMIT = 0.1  # seventy rows say little about a rarer share
rng = np.random.default_rng(0)
pixels, y = load_digits(return_X_y=True)
X = PCA(20).fit_transform(pixels)
shots = np.zeros(len(y), bool)
for digit in range(10):
    shots[rng.choice(np.flatnonzero(y == digit), 10, replace=False)] = True
familiar = y < 7

head = q.AutoDiscriminant(priors="equal").fit(X[shots & familiar], y[shots & familiar])
error_before = 1 - head.score(X[~shots & familiar], y[~shots & familiar])
print(f"Digits 0 to 6, ten rows each: error {error_before:.1%}")

typicality = head.typicality(X).max(axis=1)
false_alarms = np.mean(typicality[~shots & familiar] < LIMIT)
caught = np.mean(typicality[~familiar] < LIMIT)
print(f"Flagged at {LIMIT}: {false_alarms:.0%} of digits 0 to 6, {caught:.0%} of digits 7 to 9")

head.partial_fit(X[shots & ~familiar], y[shots & ~familiar])
error_after = 1 - head.score(X[~shots], y[~shots])
print(f"With ten rows each of 7, 8 and 9 added: error {error_after:.1%}")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
left.ecdf(typicality[~shots & familiar], color="#0072B2", label="Digits 0 to 6")
left.ecdf(typicality[~familiar], color="#E69F00", linestyle="--", label="Digits 7 to 9")
left.set(xlabel="Threshold on typicality", ylabel="Share flagged", title="Before 7 to 9 are added")
left.set_xscale("log")
left.set_xlim(1e-3, 1)
left.legend(loc="upper left")
q.plot.confusion(head, X[~shots], y[~shots], ax=right).set_title("After")
figure.savefig(folder / "embedding_head.png")
