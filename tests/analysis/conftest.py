from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture
def penguins():
    """Columns of numbers and of text, with gaps, and the species."""
    frame = pd.read_csv(Path(__file__).parents[2] / "examples" / "penguins.csv")
    return frame.drop(columns="species"), frame["species"]


@pytest.fixture
def complete_penguins(penguins):
    X, y = penguins
    return X.dropna(), y[X.notna().all(axis=1)]
