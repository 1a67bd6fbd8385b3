"""Time every feature beside its peer and its floor: `python -m benchmarks [TOPIC ...]`."""

import argparse
import pkgutil
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks import jobs
from benchmarks.harness import Timing, time_process

COLUMNS = ("Job", "Input", "Ours (s)", "MB", "Fastest peer (s)", "MB", "Ratio", "Target", "× floor")
_REPEAT_UNDER_SECONDS = 6  # short runs are noisy, and cheap to repeat


def measure(run, scratch, repeats):
    timings = []
    while len(timings) < repeats and sum(t.seconds for t in timings) < _REPEAT_UNDER_SECONDS:
        with tempfile.TemporaryDirectory(dir=scratch) as out:
            result = run(Path(out))
            timings.append(result if isinstance(result, Timing) else time_process(result))
    return min(timings, key=lambda timing: timing.seconds)


def row(job, scratch, repeats):
    ours = {name: measure(run, scratch, repeats) for name, run in job.ours.items()}
    peers = {name: measure(run, scratch, repeats) for name, run in job.peers.items()}
    first = next(iter(ours.values()))
    times = ", ".join(f"{name} {timing.seconds:.3g}" for name, timing in ours.items())
    cells = [job.feature, job.size, times, megabytes(first), "", "", "", "", ""]
    if peers:
        name, best = min(peers.items(), key=lambda item: item[1].seconds)
        ratio = best.seconds / first.seconds
        target = f"{job.target:g}" + ("" if ratio >= job.target else " **missed**")
        cells[4:8] = f"{name} {best.seconds:.3g}", megabytes(best), f"{ratio:.1f}", target
    if job.floor:
        cells[8] = f"{first.seconds / measure(job.floor, scratch, repeats).seconds:.1f}"
    return cells


def megabytes(timing):
    return f"{timing.peak_mb:.0f}" if timing.peak_mb else ""


def main():
    topics = [module.name for module in pkgutil.iter_modules(jobs.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", help=f"of {', '.join(topics)} (default: all)")
    parser.add_argument("--only", default="", help="just the jobs whose name or input has this")
    parser.add_argument("--repeats", type=int, default=3, help="the best of so many short runs")
    given = parser.parse_args()
    print(f"| {' | '.join(COLUMNS)} |\n|{'---|' * len(COLUMNS)}")
    with tempfile.TemporaryDirectory() as folder:
        for topic in given.topics or topics:
            for job in import_module(f"{jobs.__name__}.{topic}").jobs(Path(folder)):
                if given.only in f"{job.feature} {job.size}":
                    print(f"| {' | '.join(row(job, folder, given.repeats))} |", flush=True)


if __name__ == "__main__":
    main()
