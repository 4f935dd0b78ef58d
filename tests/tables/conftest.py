from types import SimpleNamespace

import numpy as np
import pytest

from quadric.tables.table import open_table


def _labels(batch):
    return np.where(batch.row_weights() > 0, batch.labels[batch.codes], None).tolist()


@pytest.fixture(scope="session")
def read():
    """Reads files whole. `levels` has each category's, by name."""

    def whole(paths, target="y", **options):
        with open_table(paths, target, **options) as table:
            batches = list(table.batches())
        return SimpleNamespace(
            features=list(table.names),
            notes="\n".join(table.notes),
            rows=np.vstack([batch.rows.array for batch in batches]),
            labels=target and [label for batch in batches for label in _labels(batch)],
            weights=[w for b in batches if b.weights is not None for w in b.weights],
            levels={
                table.names[at]: sorted({level for b in batches for level in b.rows.levels[at]})
                for at in batches[0].rows.levels
            },
            group=table.group,
            groups=table.group and np.concatenate([batch.groups for batch in batches]),
        )

    return whole


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(content, name="t.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return save


@pytest.fixture
def large(monkeypatch):
    """Reads any file a few rows at a time."""
    monkeypatch.setattr("quadric.tables.sources._FEWEST_PART_ROWS", 1)
    monkeypatch.setattr("quadric.tables.sources._PART_CELLS", 30)
    monkeypatch.setattr("quadric.tables.csv_source._TAIL_ROW_BYTES", (10, 10))
