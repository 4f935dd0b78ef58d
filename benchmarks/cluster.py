"""Fits on Dask and Spark: scale, rivals and bytes moved. Prints Markdown.

    python benchmarks/cluster.py [--size 0.05] [--only scale dask-ml mllib bytes]

It takes about four minutes on two cores. Everything runs on this machine's loopback interface.
A rival that is not installed is left out.
"""

import argparse
import os
import pickle
import platform
import shutil
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec

import dask
import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster, wait

import quadric as q
from quadric.data.batch import Batch
from quadric.engines.partitions import total
from quadric.moments.statistics import Statistics

WIDTH, CLASSES, PARTITION = 32, 5, 250_000
DASK_ML_ROWS = 4_000_000
SPARK_ROWS = 2_000_000


def labels_of(numbers):
    return np.random.default_rng([numbers[0], 0]).integers(CLASSES, size=PARTITION)


def rows_of(numbers):
    """Uniform, because drawing normal numbers would take longer than the fit."""
    rows = np.random.default_rng([numbers[0], 1]).random((PARTITION, WIDTH))
    rows[:, 0] += labels_of(numbers) / 2
    return rows


def generated(rows):
    """Lazy rows and labels, in whole partitions."""
    numbers = da.arange(max(2, round(rows / PARTITION)), chunks=1)
    X = numbers.map_blocks(rows_of, new_axis=1, chunks=(PARTITION, WIDTH), meta=np.empty((0, 0)))
    return X, numbers.map_blocks(labels_of, chunks=(PARTITION,), meta=np.empty(0, int))


@contextmanager
def cluster(workers):
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as local,
        Client(local) as client,
    ):
        yield client


@contextmanager
def watching(client):
    """A list that fills with the workers' resident bytes."""
    workers = [psutil.Process(pid) for pid in client.run(os.getpid).values()]
    sizes, done = [], threading.Event()

    def watch():
        while not done.wait(0.02):
            sizes.extend(worker.memory_info().rss for worker in workers)

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield sizes
    finally:
        done.set()
        thread.join()


def timed(job, *arguments):
    start = time.perf_counter()
    result = job(*arguments)
    return time.perf_counter() - start, result


def best(job):
    """The fastest of three runs, the first of which warms up."""
    return min((timed(job) for _ in range(3)), key=lambda run: run[0])


def table(title, header, lines):
    print(f"\n### {title}\n")
    for cells in (header, ["---"] * len(header), *lines):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def scale(size):
    most = size * 1.2 * psutil.virtual_memory().total / (8 * WIDTH)
    tenths = [(q.AutoDiscriminant, most / 10), (q.QuadraticDiscriminant, most / 10)]
    lines = []
    for workers, runs in (1, tenths), (2, [*tenths, (q.QuadraticDiscriminant, most)]):
        with cluster(workers) as client:
            q.dask.fit(q.QuadraticDiscriminant(), *generated(8 * PARTITION))
            for kind, rows in runs:
                X, y = generated(rows)
                with watching(client) as sizes:
                    seconds, model = timed(q.dask.fit, kind(), X, y)
                assert model.class_count_.sum() == len(X)
                np.testing.assert_allclose(model.means_[:, 0], (model.classes_ + 1) / 2, atol=0.01)
                amount = f"{len(X):,}", f"{X.nbytes / 1e9:.1f}"
                cost = (
                    f"{seconds:.1f}",
                    f"{max(sizes) / 1e6:,.0f}",
                    f"{seconds * 1e9 / len(X):,.0f}",
                )
                lines.append((kind.__name__, workers, *amount, *cost))
    header = ["Model", "Workers", "Rows", "GB", "Seconds", "Peak MB of a worker"]
    table(
        f"Dask on generated rows ({WIDTH} features, {CLASSES} classes; generating them included)",
        [*header, "Projected seconds for a billion rows"],
        lines,
    )
    print("\nThe last column is a projection: the measured time, in proportion to the rows.")


def compared(name, ours, theirs):
    """A line of times, once the rival's means and variances are found to be ours."""
    (our_time, model), (their_time, (means, variances)) = best(ours), best(theirs)
    moments = model.model_.moments
    np.testing.assert_allclose(means, model.means_, rtol=1e-8)
    # MLlib adds a billionth of the largest variance to each.
    np.testing.assert_allclose(
        variances, moments.scatter.values / moments.count[:, None], rtol=1e-6
    )
    times = f"{our_time:.2f} s", f"{their_time:.2f} s", f"{their_time / our_time:.1f}x"
    return f"{moments.count.sum():,.0f} {name}", *times


def rival_table(rival, package, lines):
    title = f"Naive Bayes against {rival} (2 cores, {WIDTH} features)"
    lines = [(f"{rival} {version(package)}", *line) for line in lines]
    table(title, ["Peer", "Input", "quadric", "Peer", "Ratio"], lines)


def dask_ml(size):
    if not find_spec("dask_ml"):
        return print("\ndask-ml is not installed.")
    from dask_ml.naive_bayes import GaussianNB

    def theirs():
        model = GaussianNB(classes=np.arange(CLASSES)).fit(X, y)
        return dask.compute(model.theta_, model.sigma_, model.class_count_)[:2]

    with cluster(2):
        X, y = dask.persist(*generated(size * DASK_ML_ROWS))
        wait([X, y])
        line = compared("persisted rows", lambda: q.dask.fit(q.NaiveBayes(), X, y), theirs)
    rival_table("dask-ml", "dask-ml", [line])


def mllib(size):
    if not (find_spec("pyspark") and shutil.which("java")):
        return print("\nPySpark or Java is not installed.")
    from pyspark.ml.classification import NaiveBayes
    from pyspark.ml.feature import VectorAssembler
    from pyspark.sql import SparkSession
    from pyspark.sql import functions as F

    from quadric.engines.spark_columns import Features
    from quadric.engines.spark_transport import mapped

    def theirs(frame):
        model = NaiveBayes(modelType="gaussian").fit(frame)
        return model.theta.toArray(), model.sigma.toArray()

    def ignore(batches):
        return iter([batch for batch in batches if batch is None])

    def line(name, frame, assembled):
        frame.cache().count()
        fit = partial(q.spark.fit, q.NaiveBayes(), frame, "label")
        return compared(name, fit, partial(theirs, assembled))

    def handing_over(frame):
        """The seconds that the rows take to reach Python, as a fit has them sent."""
        _, sent = Features.of(frame, frame.columns[1:], False).packing(frame, ["label"])
        return timed(mapped(sent, ignore, "nothing long").collect)[0]

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    with (
        SparkSession.builder.master("local[2]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.driver.memory", "6g")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .getOrCreate()
    ) as spark:
        label, names = F.col("id") % CLASSES, [f"x{at}" for at in range(WIDTH)]
        columns = spark.range(0, int(size * SPARK_ROWS), numPartitions=4).select(
            label.cast("double").alias("label"),
            *((F.rand(100 * at) + label / 2).alias(name) for at, name in enumerate(names)),
        )
        assembler = VectorAssembler(inputCols=names, outputCol="features")
        vectors = assembler.transform(columns).select("label", "features")
        lines = [line("rows in cached columns", columns, vectors)]
        lines.append(line("cached ML vectors", vectors, vectors))
        floors = " and ".join(f"{handing_over(each):.2f} s" for each in (columns, vectors))
    rival_table("Spark MLlib", "pyspark", lines)
    print(f"\nHanding the rows to Python, and doing nothing with them, takes {floors}.")


def moved(size):
    kinds = [q.NaiveBayes, q.LinearDiscriminant, q.QuadraticDiscriminant, q.AutoDiscriminant]
    rng, lines = np.random.default_rng(0), []
    for width, classes in [(8, 3), (WIDTH, CLASSES), (256, 10)]:
        batch = Batch.of(rng.random((50_000, width)), np.arange(50_000) % classes)
        needs = (replace(kind.unfitted.family.needs, local=False) for kind in kinds)
        results = (total([Statistics.of(batch, each)]) for each in needs)
        lines.append((width, classes, *(f"{len(pickle.dumps(each)):,}" for each in results)))
    header = ["Features", "Classes", *(kind.__name__ for kind in kinds)]
    table("Bytes that leave a partition", header, lines)


def main():
    parts = {"scale": scale, "dask-ml": dask_ml, "mllib": mllib, "bytes": moved}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--size", type=float, default=1, help="1 is 1.2 times this machine's memory"
    )
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    memory = psutil.virtual_memory().total / 1e9
    print(f"{os.cpu_count()} {platform.machine()} cores, {memory:.0f} GB, Dask {dask.__version__}.")
    for name in options.only:
        parts[name](options.size)


if __name__ == "__main__":
    main()
