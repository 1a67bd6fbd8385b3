import threading
import time

import pytest

from bidsgate import parallel
from bidsgate.engine import workers
from bidsgate.settings.common import Resources


@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
    ],
)
def test_the_quota_and_the_affinity_bound_the_cpus(tmp_path, monkeypatch, files, cpus):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(parallel, "CGROUP", tmp_path)
    monkeypatch.setattr(parallel.sys, "platform", "linux")
    monkeypatch.setattr(parallel.os, "sched_getaffinity", lambda _: range(8), raising=False)
    assert parallel.available_cpus.__wrapped__() == cpus


@pytest.mark.parametrize(("nprocs", "mem", "together"), [(3, "2G", 3), (4, "1G", 2), (4, "100", 1)])
def test_jobs_stay_within_nprocs_and_mem(monkeypatch, nprocs, mem, together):
    monkeypatch.setattr(workers, "available_cpus", lambda: 8)
    running, seen, meeting = set(), [], threading.Barrier(together, timeout=30)

    def work(job):
        running.add(job)
        meeting.wait()
        time.sleep(0.02)  # room for one too many to start
        seen.append(len(running))
        running.remove(job)
        return -job

    resources = Resources(nprocs=nprocs, mem=mem)
    done = workers.run_all("", work, range(6), resources, name=str, memory=lambda _: 300 * 2**20)
    assert (done, max(seen)) == ([0, -1, -2, -3, -4, -5], together)
