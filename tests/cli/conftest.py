import io
import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import ThreadpoolController

from quadric.cli import run
from quadric.passes import compiled


class Command:
    """Runs command lines in this process. Arguments are split at spaces, unless given apart."""

    def __init__(self, capsys):
        self._capsys = capsys

    def attempt(self, line, *more):
        status = run([*line.split(), *map(str, more)])
        out, err = self._capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    def __call__(self, line, *more):
        result = self.attempt(line, *more)
        assert result.status == 0, result.err
        return result

    def json(self, line, *more):
        return json.loads(self(line, *more, "--json").out, parse_constant=pytest.fail)

    def frame(self, line, *more):
        text = io.StringIO(self(line, *more).out)
        return pd.read_csv(text, converters={"prediction": str})

    def probabilities(self, line, *more):
        return self.frame(line, *more).filter(regex="^p_").to_numpy()

    def refusal(self, line, *more):
        result = self.attempt(line, *more)
        assert (result.status in (1, 2), result.out) == (True, ""), result.err
        assert 1 <= len(result.err.splitlines()) <= 2
        return result.err


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))


@pytest.fixture(scope="session")
def blas():
    return ThreadpoolController()


@pytest.fixture
def quadric(capsys, monkeypatch, blas):
    # The command turns the kernels off for its process, which other tests share here.
    monkeypatch.setattr(compiled, "patience", compiled.patience)
    with blas.limit(limits=1):  # as `main` starts it
        yield Command(capsys)


@pytest.fixture
def spawn():
    """Starts the command as a process of its own, after any Python statements in `first`."""
    started = []

    def start(line, first="pass", **streams):
        code = f"{first}\nfrom quadric.cli import main\nmain()"
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
        command = [sys.executable, "-c", code, *line.split()]
        started.append(subprocess.Popen(command, text=True, **streams))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def write():
    """Saves rows as the columns x0, x1, ..., with any labels as y."""

    def save(name, X, y=None, **more):
        frame = pd.DataFrame(X).add_prefix("x").assign(**({} if y is None else {"y": y}), **more)
        if name.endswith(".parquet"):
            frame.to_parquet(name)
        else:
            frame.to_csv(name, index=False)
        return frame

    return save


@pytest.fixture
def blobs(write):
    """Two classes of 100 rows, 3 apart in the first of three features. Saved as blobs.csv."""
    X, y = np.random.default_rng(0).normal(size=(200, 3)), np.repeat(["a", "b"], 100)
    X[100:, 0] += 3
    write("blobs.csv", X, y)
    return X, y


@pytest.fixture
def iris(write):
    """Fisher's irises, saved as iris.csv."""
    from sklearn.datasets import load_iris

    data = load_iris()
    y = data.target_names[data.target]
    write("iris.csv", data.data, y)
    return data.data, y


@pytest.fixture
def penguins():
    """The example file, copied to penguins.csv."""
    example = Path(__file__).parents[2] / "examples" / "penguins.csv"
    Path("penguins.csv").write_bytes(example.read_bytes())
    return pd.read_csv(example)
