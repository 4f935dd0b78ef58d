"""What does not need a peer: a second thread, with the kernels loaded, and memory on large inputs.

    python benchmarks/speed/scale.py [--only threads files classes]

`files` writes up to 5 GB to the temporary folder, and `classes` needs about 4 GB of memory.
"""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from commands import QUADRIC, timed
from jobs import fit_and_predict, make_rows
from threadpoolctl import threadpool_limits
from timing import best

import quadric as q
from quadric.passes import compiled

MANY_CLASSES = """
import numpy as np, quadric as q
rng, y = np.random.default_rng(0), np.arange(50_000) % 1000
X = rng.standard_normal((len(y), 768), "f4") + rng.standard_normal((1000, 768), "f4")[y] / 5
q.AutoDiscriminant().fit(X, y).predict_proba(X[:1000])
"""


def threads():
    compiled.patience = 0
    X, y = make_rows(50_000, 256, 10)
    model, square = q.QuadraticDiscriminant().fit(X, y), np.ones((2048, 2048))
    jobs = {
        "A plain BLAS product": lambda: square @ square,
        "Quadratic fit": partial(fit_and_predict, q.QuadraticDiscriminant, X, y),
        "Quadratic `predict_proba`": partial(model.predict_proba, X),
        "`Moments.of`": partial(q.Moments.of, X),
    }
    print("| 50,000 × 256, 10 classes | Gain from a second thread |\n|---|---|")
    for name, job in jobs.items():
        seconds = {1: [], 2: []}
        for count in [1, 2] * 5:  # in turns, so that a slow spell meets both
            with threadpool_limits(count):
                seconds[count].append(best(job).seconds)
        print(f"| {name} | {min(seconds[1]) / min(seconds[2]):.2f}x |")


def files():
    print("| Rows × 8 | CSV | `quadric fit` | `quadric predict` |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        data, model, written = Path(folder, "rows.csv"), f"{folder}/model", 0
        X, y = make_rows(1_000_000, 8, 3, layout="frame", text=True)
        header, _, million = X.round(6).assign(label=y).to_csv(index=False).partition("\n")
        data.write_text(header + "\n")
        for millions in (1, 10, 60):
            with data.open("a") as file:
                file.writelines([million] * (millions - written))
            written, size = millions, data.stat().st_size
            runs = (
                timed(QUADRIC, "fit", data, "--target", "label", "-o", model),
                timed(QUADRIC, "predict", model, data, "-o", os.devnull),
            )
            cells = " | ".join(f"{run.seconds:.1f} s, {run.memory / 1e6:.0f} MB" for run in runs)
            print(f"| {millions},000,000 | {size / 1e6:,.0f} MB | {cells} |")


def classes():
    run = timed(sys.executable, "-c", MANY_CLASSES)
    print(
        "The default model on 50,000 × 768 with 1,000 classes: "
        f"{run.seconds:.0f} s and {run.memory / 1e9:.1f} GB for the whole process."
    )


def main():
    parts = {"threads": threads, "files": files, "classes": classes}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    for name in parser.parse_args().only:
        parts[name]()
        print()


main()
