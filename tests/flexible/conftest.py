import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def steps():
    """Draws rows whose label is a noisy step in a skewed column, reversed by a category."""

    def draw(rows, seed=0):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(
            {
                "income": np.exp(rng.normal(size=rows)),
                "age": rng.integers(18, 80, rows).astype(float),
                "noise": rng.normal(size=rows),
                "plan": rng.choice(["basic", "gold", "staff"], rows, p=[0.5, 0.3, 0.2]),
            }
        )
        chance = np.where(X.income.between(0.5, 2) != (X.plan == "gold"), 0.9, 0.1)
        return X, np.where(rng.random(rows) < chance, "yes", "no")

    return draw
