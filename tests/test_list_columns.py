"""Embeddings often come as one column of lists, which the library refuses with the way out."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import quadric as q

TABLES = {
    "Arrow": lambda X: pa.table({"size": X[:, 0], "embedding": X.tolist()}),
    "pandas, lists": lambda X: pd.DataFrame({"embedding": X.tolist()}),
    "pandas, arrays": lambda X: pd.DataFrame({"embedding": list(X)}),
    "polars, lists": lambda X: pl.DataFrame({"embedding": X.tolist()}),
    "polars, arrays": lambda X: pl.DataFrame({"embedding": X}),
}


@pytest.mark.parametrize("make_table", TABLES.values(), ids=TABLES)
def test_a_column_of_lists_is_named_with_a_remedy_that_works(blobs, make_table):
    table, y = make_table(blobs[0]), blobs[1]
    for job in (q.Moments.of, lambda X: q.LinearDiscriminant().fit(X, y)):
        with pytest.raises(q.InputError, match=r'Column "embedding" holds lists.*np\.stack'):
            job(table)
    stacked = np.stack(table["embedding"].to_numpy())
    assert q.Moments.of(stacked).mean == pytest.approx(blobs[0].mean(axis=0))
