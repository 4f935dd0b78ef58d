"""Time quadric beside the fastest peer for each job, in one run, worst first.

    python benchmarks/speed [--seed 0] [--shapes 3] [--threads 1 2] [--only JOB ...] [--all]

The library's times are warm: with the kernels loaded, as in a long-running program. With
--without-kernels they are those of a short script, and first_use.py times such scripts whole.

Both sides run with the same number of threads, and their answers must agree. A fit is timed
together with one prediction, so that deferred work counts. R jobs need Rscript with MASS.
The run takes about ten minutes, and `--megabytes 1000` adds as many.
"""

import argparse
import math
import sys
import time
import warnings
from collections import defaultdict

import numpy as np
from commands import command_jobs
from jobs import library_jobs
from threadpoolctl import threadpool_limits
from timing import Machine, duration, run

from quadric.passes import compiled


def table(results):
    print("| Job | Case | Threads | quadric | Peer | Ratio | Floor | Of limit | Extra memory |")
    print("|---|---|---|---|---|---|---|---|---|")
    for r in results:
        share = f"{r.share:.0%}" if r.share else ""
        memory = f"{r.memory / 1e6:,.0f} MB" if r.memory else ""
        print(
            f"| {r.job.name} | {r.job.case} | {r.threads} | {duration(r.ours)} "
            f"| {duration(r.theirs)}, {r.peer} | {r.ratio:.1f}x | {r.job.floor:g}x "
            f"| {share} | {memory} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shapes", type=int, default=3, help="how many shapes to draw")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--only", nargs="+", default=[""], help="jobs whose name has these words")
    parser.add_argument("--all", action="store_true", help="list the cases that meet their floor")
    parser.add_argument("--megabytes", type=float, nargs="*", default=[0.05, 30])
    parser.add_argument("--without-kernels", action="store_true", help="leave all to NumPy")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    compiled.patience = math.inf if options.without_kernels else 0
    print("On NumPy alone." if options.without_kernels else "Warm: the kernels are loaded.")

    def wanted(name):
        return any(word in name for word in options.only)

    machines, results = {}, []
    for threads in options.threads:
        with threadpool_limits(threads):
            machines[threads] = Machine.measure(threads)
            print(f"{threads} thread(s): {machines[threads]}")
    rng, start = np.random.default_rng(options.seed), time.monotonic()
    for jobs in (
        library_jobs(rng, options.shapes, wanted),
        command_jobs(options.megabytes, wanted),
    ):
        for job in jobs:
            print(f"{time.monotonic() - start:4.0f} s", job.name, job.case, file=sys.stderr)
            for threads in options.threads if job.threaded else options.threads[-1:]:
                with threadpool_limits(threads):
                    results.append(run(job, machines[threads]))
    results.sort(key=lambda result: result.ratio / result.job.floor)
    by_job = defaultdict(list)
    for result in results:
        by_job[result.job.name].append(result)
    print(
        "\n| Job | Floor | Worst | Median | Best | Cases at the floor |\n|---|---|---|---|---|---|"
    )
    for name, each in by_job.items():
        ratios, floor = np.array([result.ratio for result in each]), each[0].job.floor
        spread = " | ".join(f"{x:.1f}x" for x in np.quantile(ratios, [0, 0.5, 1]))
        print(f"| {name} | {floor:g}x | {spread} | {np.sum(ratios >= floor)} of {len(each)} |")
    print()
    table([r for r in results if options.all or r.ratio < r.job.floor or r.job.headline])


main()
