import threading

import pytest

from bidsgate import parallel


@pytest.fixture(params=[1, 4])
def cpus(request):
    token = parallel.share.set(lambda: request.param)
    yield request.param
    parallel.share.reset(token)


def test_thread_map_keeps_the_order_and_divides_the_cpus(cpus):
    found = parallel.thread_map(lambda n: (n, parallel.inner_threads()), range(2))
    assert found == [(0, max(1, cpus // 2)), (1, max(1, cpus // 2))]


def test_thread_map_stays_on_the_callers_thread_with_one_cpu(cpus):
    threads = set(parallel.thread_map(lambda _: threading.get_ident(), range(8)))
    assert (threads == {threading.get_ident()}) == (cpus == 1)


def test_background_runs_jobs_in_order_and_loses_no_error(cpus):
    done = []
    with parallel.background() as submit:
        for number in range(3):
            submit(lambda number=number: done.append(number))
    assert done == [0, 1, 2]
    with pytest.raises(ZeroDivisionError), parallel.background() as submit:
        submit(lambda: 1 / 0)
