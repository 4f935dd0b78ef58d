"""The command's jobs, beside a pandas and scikit-learn script. Both use every core."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pyarrow as pa
from jobs import make_rows
from pyarrow import csv, parquet
from timing import Job, Timed

QUADRIC = str(Path(sys.executable).with_name("quadric"))
READ = """
import pickle, sys, pandas as pd
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
data, model = sys.argv[1:3]
table = (pd.read_csv if data.endswith("csv") else pd.read_parquet)(data)
"""
FIT = """
rows = table.dropna()
fitted = QDA(solver="eigen").fit(rows.select_dtypes("number"), rows[sys.argv[3]])
pickle.dump(fitted, open(model, "wb"))
"""
PREDICT = """
fitted = pickle.load(open(model, "rb"))
result = pd.DataFrame(fitted.predict_proba(table[fitted.feature_names_in_]))
result.insert(0, "prediction", fitted.classes_[result.to_numpy().argmax(axis=1)])
result.to_csv(sys.argv[3], index=False)
"""
# A child starts with its parent's peak memory, so a small parent runs it and reports.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def timed(*command, answer=None):
    output = subprocess.run(
        [sys.executable, "-c", MEASURE, *command], capture_output=True, check=True
    )
    seconds, memory = map(float, output.stdout.split())
    if answer is not None:
        with open(answer) as file:
            answer = [line.split(",")[0].strip('"') for line in file.readlines(20_000)[:200]]
    return Timed(seconds, answer, memory)


def command_jobs(megabytes, wanted):
    if not any(map(wanted, ["quadric --help", "quadric fit", "quadric predict"])):
        return
    job, python = partial(Job, threaded=False, headline=True), [sys.executable, "-c"]
    importing = {"import numpy": partial(timed, *python, "import numpy")}
    yield job("quadric --help", "", partial(timed, QUADRIC, "--help"), importing, 0.5, None)
    if not any(map(wanted, ["quadric fit", "quadric predict"])):
        return
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs, out = (f"{folder}/{name}" for name in ("ours", "theirs", "out.csv"))

        def fitting(data, target, case, *options):
            script = {"script": partial(timed, *python, READ + FIT, data, theirs, target)}
            command = partial(timed, QUADRIC, "fit", data, "--target", target, "-o", ours, *options)
            return job("quadric fit", case, command, script, tolerance=None)

        yield fitting(
            str(Path(__file__).parents[2] / "examples/penguins.csv"), "species", "penguins"
        )
        for size in megabytes:
            X, y = make_rows(round(size * 1e6 / 84), 8, 3, layout="frame", text=True)
            table = pa.table(X.round(6).assign(label=y))
            for suffix, write in (("csv", csv.write_csv), ("parquet", parquet.write_table)):
                write(table, data := f"{folder}/rows.{suffix}")
                case = f"{len(X):,} × 8, {Path(data).stat().st_size / 1e6:,.2f} MB of {suffix}"
                yield fitting(data, "label", f"default, {case}")
                yield fitting(data, "label", f"quadratic, {case}", "--model", "quadratic")
                script = partial(timed, *python, READ + PREDICT, data, theirs, out, answer=out)
                command = partial(timed, QUADRIC, "predict", ours, data, "-o", out, answer=out)
                yield job("quadric predict", case, command, {"script": script})
