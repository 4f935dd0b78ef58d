"""What a script sees: one fit and one `predict_proba` in a new process, beside scikit-learn's.

    python benchmarks/speed/first_use.py [--threads 1] [--repeats 3] [--only quadratic ...]

"After installing" has no Numba cache, and "new process" a full one. "Warm" is the same job with
the kernels loaded, as a long-running program ends up, against the peer's own later runs. "Script"
is the whole new process, in which both sides import scikit-learn and read the same rows.
Each time is the best of the repeats, and the peer's is that of its fastest solver.
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

import numpy as np
from jobs import make_rows
from timing import duration

import quadric

SCRIPT = """
import sys, time, numpy as np
from {module} import {name}
X, y, times = np.load("X.npy"), np.load("y.npy"), []
{before}
for _ in range({runs}):
    start = time.perf_counter()
    answer = {name}({arguments}).fit(X, y).predict_proba(X)
    times.append(time.perf_counter() - start)
print(min(times), *answer[-1])
"""
LOAD_KERNELS = "from quadric.passes import compiled; compiled.patience = 0"
LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class Side(NamedTuple):
    module: str
    name: str
    arguments: str = ""


class Run(NamedTuple):
    job: float
    script: float
    answer: list[float]


def solvers(name, *names):
    return [Side("sklearn.discriminant_analysis", name, f"solver='{each}'") for each in names]


QDA = solvers("QuadraticDiscriminantAnalysis", "eigen", "svd")
MODELS = {
    "quadratic": ("QuadraticDiscriminant", QDA),
    "linear": ("LinearDiscriminant", solvers("LinearDiscriminantAnalysis", "lsqr", "eigen")),
    "naive": ("NaiveBayes", [Side("sklearn.naive_bayes", "GaussianNB")]),
    "default": ("AutoDiscriminant", QDA),
}
CASES = [(kind, (1_000_000, 8, 3)) for kind in MODELS]
CASES += [("quadratic", (200_000, 64, 10)), ("quadratic", (20_000, 512, 10))]


def run(side, folder, cache, runs=1, before=""):
    code = SCRIPT.format(**side._asdict(), runs=runs, before=before)
    environment, start = os.environ | {"NUMBA_CACHE_DIR": cache}, time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", code], cwd=folder, env=environment)
    seconds, *answer = map(float, output.split())
    return Run(seconds, time.perf_counter() - start, answer)


def after_installing(side, folder):
    with tempfile.TemporaryDirectory() as empty:
        return run(side, folder, empty)


def compare(kind, folder, repeats):
    """The peer's first time, and for each column ours and theirs."""
    name, peers = MODELS[kind]
    ours, cache = Side("quadric", name), f"{folder}/cache"
    warm = run(ours, folder, cache, 1 + repeats, LOAD_KERNELS)
    peer = min(peers, key=lambda side: run(side, folder, cache).job) if peers[1:] else peers[0]
    rounds = [  # in turns, so that a slow spell meets all
        (after_installing(ours, folder), run(ours, folder, cache), run(peer, folder, cache))
        for _ in range(repeats)
    ]
    installed, new, theirs = (min(runs) for runs in zip(*rounds, strict=True))
    if kind != "default" and not np.allclose([new.answer, warm.answer], theirs.answer, atol=1e-6):
        raise SystemExit(f"The answers differ: {name}.")
    _, script, their_script = (min(r.script for r in runs) for runs in zip(*rounds, strict=True))
    return theirs.job, [
        (installed.job, theirs.job),
        (new.job, theirs.job),
        (warm.job, min(theirs.job, run(peer, folder, cache, repeats).job)),
        (script, their_script),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    options = parser.parse_args()
    os.environ.update(dict.fromkeys(LIMITS, str(options.threads)))
    compileall.compile_dir(quadric.__path__[0], quiet=1)  # as installing does
    print(
        "| Model | Rows × features, classes | scikit-learn | After installing | New process "
        "| Warm | Script |\n|---|---|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for kind, shape in (case for case in CASES if case[0] in options.only):
            for name, values in zip("Xy", make_rows(*shape), strict=True):
                np.save(f"{folder}/{name}", values)
            peer, pairs = compare(kind, folder, options.repeats)
            cells = [f"{duration(ours)}, {theirs / ours:.1f}x" for ours, theirs in pairs]
            start = [f"`{MODELS[kind][0]}`", "{:,} × {}, {}".format(*shape), duration(peer)]
            print("|", " | ".join(start + cells), "|", flush=True)


main()
