import threading
import time
from contextvars import copy_context

import pytest

from bidsgate.parallel import inner_threads, prefetch, share


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_results_keep_their_order_and_stay_within_the_scans_threads(threads):
    busy, peaks, lock = [], [], threading.Lock()

    def occupy(count):
        with lock:
            busy.append(count)
            peaks.append(sum(busy))
        time.sleep(0.005)
        with lock:
            busy.remove(count)

    def make(item):
        occupy(inner_threads())
        return item * item

    def consume():
        share.set(lambda: threads)
        return [occupy(1) or result for result in prefetch(make, range(12), voxels=1)]

    assert copy_context().run(consume) == [n * n for n in range(12)]
    assert max(peaks) <= threads


def test_an_error_in_the_making_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(prefetch(lambda n: 1 / n, [2, 1, 0, 3, 4], voxels=1))
