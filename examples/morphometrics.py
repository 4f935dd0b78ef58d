"""A morphometric study: do four measurements tell a penguin's species and sex?

Usage: python examples/morphometrics.py [FOLDER]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import quadric as q

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
birds = pd.read_csv(Path(__file__).with_name("penguins.csv")).dropna()
X, y = birds.filter(regex="_mm|_g"), birds["species"] + " " + birds["sex"]

# The tables. This model keeps each class's covariance, which Box's M needs.
summary = q.QuadraticDiscriminant().fit(X, y).summary()
print(summary)

steps = pd.DataFrame(q.StepwiseSelector().fit(X, y).steps_)
print("\nStepwise selection\n", steps[["name", "entered", "wilks", "F"]])

# Box's M rejects equal covariances, but what counts for the choice is the held-out error.
errors = {}
for kind in q.QuadraticDiscriminant, q.LinearDiscriminant:
    model = kind().fit(X, y)
    predicted = model.classes_[model.leave_one_out(X, y).argmax(axis=1)]
    errors[kind.__name__] = (predicted != y).mean()
print("\nLeave-one-out error\n", pd.Series(errors).round(3))
print(pd.crosstab(y, predicted, rownames=["true"], colnames=["linear, left out"]).to_string())

# Why the linear model takes one bird for what it is not.
bird = X[model.predict(X) != y][:1]
why = model.explain(bird, b=y[bird.index[0]])
print(f"\nLog odds of {why.a[0]} against the true {why.b[0]}, from {why.baseline[0]:.2f}")
print(pd.DataFrame({"value": bird.iloc[0], "adds": why.contributions[0].round(2)}))

figure, ax = plt.subplots(figsize=(7, 6), layout="constrained")
q.plot.boundary(model, X, y, ax=ax)
figure.savefig(folder / "morphometrics.png")
