"""Exported models in onnxruntime, beside scikit-learn's LDA through skl2onnx. Takes under a minute.

python benchmarks/export.py [--seed N]

All run on one thread, on float64 rows, and give labels and probabilities.
"""

import argparse
import time

import numpy as np
import onnxruntime
import skl2onnx
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import quadric as q

SHAPES = [(4, 3), (30, 2), (50, 10), (256, 20)]
BATCH = 10_000
OURS = {"linear": q.LinearDiscriminant, "default": q.AutoDiscriminant}


def table(rng, rows, width, classes):
    y = rng.integers(0, classes, rows)
    spread, centres = rng.uniform(0.8, 1.2, (classes, width)), rng.normal(size=(classes, width))
    return rng.normal(size=(rows, width)) * spread[y] + centres[y] * 2 / width**0.5, y


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def seconds(sessions, rows, calls):
    """Each session's least time for a call. They take turns, so that noise meets all alike."""
    best = dict.fromkeys(sessions, np.inf)
    for _ in range(7):
        for name, session in sessions.items():
            start = time.process_time()
            for _ in range(calls):
                session.run(None, {"X": rows})
            best[name] = min(best[name], (time.process_time() - start) / calls)
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    rng = np.random.default_rng(parser.parse_args().seed)
    print("| Features | Classes | Model | One row, µs | Million rows/s | Largest error |")
    print("|--:|--:|---|--:|--:|--:|")
    for width, classes in SHAPES:
        X, y = table(rng, BATCH, width, classes)
        models = {"scikit-learn LDA": LinearDiscriminantAnalysis().fit(X, y)}
        models |= {name: kind().fit(X, y) for name, kind in OURS.items()}
        sessions = {
            name: session_of(
                q.export.to_onnx(model)
                if name in OURS
                else skl2onnx.to_onnx(model, X[:1], options={"zipmap": False})
            )
            for name, model in models.items()
        }
        one, many = seconds(sessions, X[:1], 300), seconds(sessions, X, max(1, 60 // width))
        for name, model in models.items():
            found = sessions[name].run(None, {"X": X[:1000]})[1]
            error = np.abs(found - model.predict_proba(X[:1000])).max()
            figures = f"{one[name] * 1e6:.1f} | {BATCH / many[name] / 1e6:.3g} | {error:.0e}"
            print(f"| {width} | {classes} | {name} | {figures} |")


if __name__ == "__main__":
    main()
