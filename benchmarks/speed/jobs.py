"""The library's jobs, on shapes drawn from a seed."""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from river import covariance, naive_bayes
from scipy import stats
from sklearn.covariance import EmpiricalCovariance
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestCentroid
from timing import Job, Timed

import quadric as q

sys.path.append(str(Path(__file__).parent.parent))
from quality import gaussian_search

MODELS = {
    "linear": (q.LinearDiscriminant, {s: partial(LDA, solver=s) for s in ("lsqr", "eigen", "svd")}),
    "quadratic": (q.QuadraticDiscriminant, {s: partial(QDA, solver=s) for s in ("eigen", "svd")}),
    "naive": (q.NaiveBayes, {"GaussianNB": GaussianNB}),
    "nearest": (q.NearestMean, {"NearestCentroid": NearestCentroid}),
}
HEADLINE_SHAPES = [(1_000_000, 8, 3), (200_000, 64, 10), (20_000, 512, 10)]
LINEAR_SHAPES = [  # too large for a quadratic peer, or shaped like embeddings
    (20_000, 2048, 10),
    (20_000, 128, 1000),
    (20_000, 384, 12),
    (20_000, 768, 20, "float32"),
]
SLIGHT_SHAPES = [  # small, of one feature, or data frames
    (150, 4, 3),
    (2000, 10, 3, "float64", "frame"),
    (1_000_000, 1, 2),
    (200_000, 6, 30, "float64", "frame"),
]
MOMENTS_SHAPES = [(100_000, 40, "frame"), (20_000, 256, "frame"), (8000, 2048, "C")]
MOST_WORK = 2e10  # multiply-adds in a quadratic prediction, so that a run takes minutes


def make_rows(rows, width, classes, dtype="float64", layout="C", text=False):
    rng = np.random.default_rng(rows)
    y = rng.permutation(np.arange(rows) % classes)
    X = rng.standard_normal((rows, width), dtype)
    X += (rng.normal(size=(classes, width)) * 2 / np.sqrt(width)).astype(dtype)[y]
    X = np.asarray(X, order="C" if layout == "C" else "F")
    if layout == "frame":
        X = pd.DataFrame(X, columns=[f"x{at}" for at in range(width)])
    return X, np.array([f"class {k}" for k in range(classes)])[y] if text else y


def drawn_shapes(rng, count):
    """Log-uniform shapes, in which the peers can fit every class."""
    while count:
        rows, width, classes = (
            round(np.exp(rng.uniform(*np.log(ends)))) for ends in ((100, 1e7), (1, 2048), (2, 1000))
        )
        form = (
            rng.choice(["float64", "float32"]),
            rng.choice(["C", "F", "frame"]),
            rng.random() < 0.3,
        )
        work = rows * classes * (width**2 + 100 * width + 300)
        if rows > 2 * classes * (width + 2) and work < MOST_WORK:
            count -= 1
            yield rows, width, classes, *form


def library_jobs(rng, shapes, wanted):
    groups = [partial(on_one_shape, *shape, headline=True) for shape in HEADLINE_SHAPES]
    groups += [partial(on_one_shape, *shape) for shape in drawn_shapes(rng, shapes)]
    groups += [
        partial(on_one_shape, *shape, kinds=("linear", "nearest"), unlabelled=False)
        for shape in LINEAR_SHAPES
    ]
    groups += [partial(on_one_shape, *shape, kinds=("linear",)) for shape in SLIGHT_SHAPES]
    groups += [partial(moments_jobs, *shape) for shape in MOMENTS_SHAPES]
    for group in (*groups, small_jobs, gap_jobs, streaming_jobs, default_model_jobs, r_jobs):
        yield from (job for job in group(wanted=wanted) if wanted(job.name))


def fit_and_predict(make, X, y):
    return make().fit(X, y).predict(X[:1])


def on_one_shape(
    rows,
    width,
    classes,
    dtype="float64",
    layout="C",
    text=False,
    *,
    wanted,
    headline=False,
    kinds=MODELS,
    unlabelled=True,
):
    X, y = make_rows(rows, width, classes, dtype, layout, text)
    case = f"{rows:,} × {width}, {classes} classes, {dtype}, {layout}" + ", text" * text
    size, tolerance = rows * width * np.dtype(dtype).itemsize, 1e-6 if dtype == "float64" else 2e-2
    job = partial(Job, case=case, tolerance=tolerance, bytes=size, threaded=size > 1e6)
    triangle = rows * width**2
    for kind in kinds:
        ours, peers = MODELS[kind]
        starred = headline and kind == "quadratic"
        fits = {name: partial(fit_and_predict, peer, X, y) for name, peer in peers.items()}
        flops = triangle * (kind in ("linear", "quadratic"))
        yield job(
            f"fit, {kind}",
            ours=partial(fit_and_predict, ours, X, y),
            peers=fits,
            flops=flops,
            headline=starred,
        )
        methods = ["predict"] + ["predict_proba"] * (kind != "nearest")
        if not any(wanted(f"{method}, {kind}") for method in [*methods, "transform"]):
            continue
        name = "eigen" if "eigen" in peers else next(iter(peers))
        model, peer = ours().fit(X, y), peers[name]().fit(X, y)
        flops = classes * (triangle if kind == "quadratic" else 2 * rows * width)
        for method in methods:
            calls = [partial(getattr(each, method), X) for each in (model, peer)]
            written = 8 * rows * (classes if method == "predict_proba" else 1)
            yield job(
                f"{method}, {kind}",
                ours=calls[0],
                peers={name: calls[1]},
                flops=flops,
                bytes=size + written,
                headline=starred and method == "predict_proba",
            )
        if kind == "linear":
            kept = min(classes - 1, width)
            yield job(
                "transform, linear",
                ours=partial(model.transform, X),
                peers={name: partial(peer.transform, X)},
                tolerance=None,  # the solvers differ in sign, scale and origin
                flops=2 * rows * width * kept,
                bytes=size + 8 * rows * kept,
            )
    if unlabelled:
        yield moments_job(X, job)
    if unlabelled and width <= 1000 and any(map(wanted, ["logpdf", "distance", "detector"])):
        yield from density_jobs(X, partial(job, flops=triangle, bytes=size + 8 * rows))


def moments_job(X, job):
    peers = {"np.cov": partial(np.cov, X, rowvar=False)}
    peers |= {"DataFrame.cov": X.cov} if hasattr(X, "cov") else {}
    flops = X.size * X.shape[1]
    return job("Moments.of", ours=lambda: q.Moments.of(X).covariance(1), peers=peers, flops=flops)


def moments_jobs(rows, width, layout, *, wanted):
    X, _ = make_rows(rows, width, 2, layout=layout)
    yield moments_job(X, partial(Job, case=f"{rows:,} × {width}, {layout}", bytes=8 * X.size))


def density_jobs(X, job):
    gaussian, empirical = q.Gaussian.fit(X), EmpiricalCovariance().fit(X)
    normal = stats.multivariate_normal(gaussian.mean, gaussian.covariance)
    yield job(
        "logpdf", ours=partial(gaussian.logpdf, X), peers={"SciPy": partial(normal.logpdf, X)}
    )
    law = q.NormalWishart.reference(X.shape[1]).update(X).predictive()
    student = stats.multivariate_t(law.centre, law.scale, law.dof)
    yield job(
        "predictive logpdf",
        ours=partial(law.logpdf, X),
        peers={"SciPy": partial(student.logpdf, X)},
    )
    peers = {"EmpiricalCovariance": partial(empirical.mahalanobis, X)}
    yield job("distances", ours=partial(gaussian.squared_distance, X), peers=peers)
    yield job(
        "detector",
        ours=partial(q.GaussianDetector().fit(X).predict, X),
        peers=peers,
        tolerance=None,
    )


def small_jobs(wanted):
    job = partial(Job, threaded=False)
    for layout in ("C", "frame"):
        X, y = make_rows(150, 4, 3, layout=layout)
        for kind, (ours, peers) in MODELS.items():
            case, row = f"{kind}, 150 × 4, {layout}", X[:1]
            model, fitted = (
                ours().fit(X, y),
                {name: peer().fit(X, y) for name, peer in peers.items()},
            )
            for method in ["predict"] + ["predict_proba"] * (kind != "nearest"):
                calls = {name: partial(getattr(peer, method), row) for name, peer in fitted.items()}
                yield job(
                    "one row",
                    f"{method}, {case}",
                    partial(getattr(model, method), row),
                    calls,
                    floor=5,
                )
            fits = {name: partial(fit_and_predict, peer, X, y) for name, peer in peers.items()}
            yield job("small fit", case, partial(fit_and_predict, ours, X, y), fits)
            scores = {name: partial(cross_val_score, peer(), X, y) for name, peer in peers.items()}
            yield job("cross_val_score", case, partial(cross_val_score, ours(), X, y), scores)


def gap_jobs(wanted):
    """Scattered gaps should cost at most five times what complete rows do."""
    X, y = make_rows(20_000, 64, 10)
    gapped = np.where(np.random.default_rng(0).random(X.shape) < 0.05, np.nan, X)
    for kind in ("quadratic", "linear", "naive"):
        score = MODELS[kind][0]().fit(X, y).predict_proba
        case, peers = f"{kind}, 20,000 × 64, 10 classes", {"complete rows": partial(score, X)}
        yield Job("predict_proba, 5% gaps", case, partial(score, gapped), peers, 0.2, None)


def streaming_jobs(wanted):
    for width in (8, 64):
        X, y = make_rows(20_000, width, 3)
        yield from streams(X, y, case=f"{width} features")


def streams(X, y, case):
    job, count = partial(Job, case=case, threaded=False), 8000 // X.shape[1]
    rows = list(X[:count])
    records = [dict(enumerate(row.tolist())) for row in rows]

    def add():
        moments = q.Moments()
        for row in rows:
            moments.add(row)
        return moments.covariance(1)[0, 1]

    def river_add():
        moments = covariance.EmpiricalCovariance()
        for record in records:
            moments.update(record)
        return moments[0, 1].get()

    def learn(make, size, length):
        model = make().partial_fit(X[-50:], y[-50:], classes=[0, 1, 2])
        for at in range(0, length, size):
            model.partial_fit(X[at : at + size], y[at : at + size])
        return model.predict(X[:1])

    def river_learn():
        model = naive_bayes.GaussianNB()
        for record, label in zip(records, y[:count].tolist(), strict=True):
            model.learn_one(record, label)
        return np.array([model.predict_one(records[0])])

    yield job("Moments.add", ours=add, peers={"river": river_add}, per=count, headline=True)
    ours, peers = partial(learn, q.NaiveBayes, 1, count), {"river": river_learn}
    yield job("learn row by row", ours=ours, peers=peers, per=count)
    for kind in ("naive", "quadratic"):
        peers = {"GaussianNB": partial(learn, GaussianNB, 1000, len(X))}
        yield job(
            "partial_fit of 1,000 rows",
            case=f"{kind}, {case}",
            ours=partial(learn, MODELS[kind][0], 1000, len(X)),
            peers=peers,
            per=20,
            tolerance=None,
        )


def default_model_jobs(wanted):
    job = partial(Job, tolerance=None, threaded=False)
    search = partial(gaussian_search, "neg_log_loss")
    for shape in ((150, 4, 3), (5000, 30, 6), (3000, 200, 3), (100_000, 12, 20), (1_000_000, 8, 3)):
        X, y = make_rows(*shape)
        case, ours = (
            "{:,} × {}, {} classes".format(*shape),
            partial(fit_and_predict, q.AutoDiscriminant, X, y),
        )
        if len(X) < 1e6:
            yield job(
                "default model",
                case,
                ours,
                {"search": partial(fit_and_predict, search, X, y)},
                floor=5,
            )
        else:
            peers = {
                name: partial(fit_and_predict, peer, X, y)
                for name, peer in MODELS["quadratic"][1].items()
            }
            yield job("default model against one QDA", case, ours, peers, floor=1, headline=True)


def r_jobs(wanted):
    if not (shutil.which("Rscript") and any(map(wanted, ["fit against MASS", "leave-one-out"]))):
        return
    with tempfile.TemporaryDirectory() as folder:
        for rows, width, classes in ((1000, 5, 3), (100_000, 20, 5)):
            X, y = make_rows(rows, width, classes)
            np.c_[X, y].T.tofile(path := Path(folder, "rows"))

            def mass(call, answer, rows=rows, width=width, path=path):
                code = (
                    f"library(MASS); a <- matrix(readBin('{path}', 'double', {rows * (width + 1)}),"
                    f"{rows}); X <- a[, 1:{width}]; y <- factor(a[, {width + 1}]); t <- c();"
                    f"for (i in 1:3) {{ s <- Sys.time(); m <- {call};"
                    "t <- c(t, as.numeric(Sys.time() - s, units='secs')) };"
                    f"cat(format(c(min(t), {answer}), digits=12))"
                )
                output = subprocess.run(["Rscript", "-e", code], capture_output=True, check=True)
                seconds, *numbers = map(float, output.stdout.split())
                return Timed(seconds, numbers)

            for kind, function in (("linear", "lda"), ("quadratic", "qda")):
                make = partial(MODELS[kind][0], divisor="unbiased")
                job = partial(
                    Job, case=f"{kind}, {rows:,} × {width}, {classes} classes", threaded=False
                )
                peer = partial(mass, f"{function}(X, y)", "predict(m, X[1, ])$posterior")
                yield job(
                    "fit against MASS",
                    ours=lambda make=make, X=X, y=y: make().fit(X, y).predict_proba(X[:1])[0],
                    peers={"MASS": peer},
                )
                peer = partial(mass, f"{function}(X, y, CV=TRUE)", "m$posterior[1, ]")
                yield job(
                    "leave-one-out",
                    ours=lambda make=make, X=X, y=y: make().leave_one_out(X, y)[0],
                    peers={"MASS": peer},
                )
