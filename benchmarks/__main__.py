"""Time every feature beside its peer and its floor: `python -m benchmarks [TOPIC ...]`."""

import argparse
import compileall
import pkgutil
import sys
import tempfile
from importlib import import_module
from itertools import chain
from pathlib import Path

from benchmarks import jobs
from benchmarks.harness import ROOT, Timing, time_process

_REPEAT_UNDER_SECONDS = 6  # short runs are noisy, and cheap to repeat


def parse(topics):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", help=f"of {', '.join(topics)} (default: all)")
    parser.add_argument("--only", default="", help="just the jobs whose name or input has this")
    parser.add_argument("--repeats", type=int, default=3, help="the best of so many short runs")
    parser.add_argument("--no-large", action="store_true", help="leave out 0.5 mm and long runs")
    parser.add_argument("--no-peers", action="store_true", help="leave out the peers")
    parser.add_argument("--first", action="store_true", help="time each job's first interface only")
    parser.add_argument("--cpu", action="store_true", help="CPU seconds, for a busy machine")
    parser.add_argument(
        "--beside",
        type=lambda text: Path(text).absolute(),
        metavar="VENV",
        help="also time the first interface in an environment with another version of bidsgate",
    )
    return parser.parse_args()


class Table:
    def __init__(self, given, scratch):
        self.given, self.scratch, self.short_of_target = given, scratch, []
        self.columns = ["Job", "Input", "Ours (s)", "MB"]
        self.columns += ["Fastest peer (s)", "Peer's MB", "Ratio"] * (not given.no_peers)
        self.columns += ["× floor"] + ["Other version (s)"] * bool(given.beside)

    def row(self, job):
        runs = list(job.ours.items())[: 1 if self.given.first else None]
        ours = {name: self.measure(run) for name, run in runs}
        first = next(iter(ours.values()))
        times = ", ".join(f"{name} {timing.seconds:.3g}" for name, timing in ours.items())
        cells = {"Job": job.feature, "Input": job.size, "Ours (s)": times, "MB": megabytes(first)}
        if job.peers and not self.given.no_peers:
            peers = {name: self.measure(run) for name, run in job.peers.items()}
            name, best = min(peers.items(), key=lambda item: item[1].seconds)
            ratio = best.seconds / first.seconds
            cells["Fastest peer (s)"] = f"{name} {best.seconds:.3g}"
            cells |= {"Peer's MB": megabytes(best), "Ratio": f"{ratio:.1f}"}
            if ratio < job.target:
                self.short_of_target.append(f"{job.feature}, {job.size}: under {job.target:g}")
        if job.floor:
            cells["× floor"] = f"{first.seconds / self.measure(job.floor).seconds:.1f}"
        if self.given.beside and first.peak_mb:  # a call within this process can only be ours
            try:
                other = f"{self.measure(lambda out: self.elsewhere(runs[0][1](out))).seconds:.3g}"
            except RuntimeError:
                other = "cannot run it"
            cells["Other version (s)"] = other
        return [cells.get(column, "") for column in self.columns]

    def elsewhere(self, command):
        program, *arguments = command
        return [self.given.beside / "bin" / Path(program).name, *arguments]

    def measure(self, run):
        timings, repeats = [], self.given.repeats
        while len(timings) < repeats and sum(t.seconds for t in timings) < _REPEAT_UNDER_SECONDS:
            with tempfile.TemporaryDirectory(dir=self.scratch) as out:
                result = run(Path(out))
                timing = result if isinstance(result, Timing) else time_process(result)
            if self.given.cpu and timing.cpu_seconds:
                timing = Timing(timing.cpu_seconds, timing.peak_mb)
            timings.append(timing)
        return min(timings, key=lambda timing: timing.seconds)


def megabytes(timing):
    return f"{timing.peak_mb:.0f}" if timing.peak_mb else ""


def main():
    topics = [module.name for module in pkgutil.iter_modules(jobs.__path__)]
    given = parse(topics)
    # As pip does for an installed package; a checkout would otherwise be compiled in every run.
    compileall.compile_dir(ROOT / "bidsgate", quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        table = Table(given, scratch := Path(folder))
        print(f"| {' | '.join(table.columns)} |\n|{'---|' * len(table.columns)}")
        for topic in given.topics or topics:
            module = import_module(f"{jobs.__name__}.{topic}")
            large = hasattr(module, "large_jobs") and not given.no_large
            for job in chain(module.jobs(scratch), module.large_jobs(scratch) if large else ()):
                if given.only in f"{job.feature} {job.size}":
                    print(f"| {' | '.join(table.row(job))} |", flush=True)
    print(*table.short_of_target, sep="\n", file=sys.stderr)


if __name__ == "__main__":
    main()
