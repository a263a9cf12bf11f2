import threading
from collections import Counter

import pytest

from meanfield_pde._support.threads import ThreadPool


def parts_done(workers, sizes):
    """In the order in which they were done: each part's item and number, and its thread."""
    done = []
    first, second = (
        lambda item, part=part: done.append((item, part, threading.get_ident())) for part in (0, 1)
    )
    with ThreadPool(workers) as pool:
        pool.relay_for(sizes, 0.5)(first, second, len(sizes))
    return done


@pytest.mark.parametrize("workers", [2, 3, 8])
@pytest.mark.parametrize("sizes", [[1], [5, 5, 5], [100, 1, 1], [1, 1, 100], [3, 9, 4, 7, 1]])
def test_a_relay_does_each_part_once_and_in_order(workers, sizes):
    done = parts_done(workers, sizes)
    for item in range(len(sizes)):
        assert [part for each, part, _ in done if each == item] == [0, 1]


@pytest.mark.parametrize("sizes", [[5, 5, 5], [8, 4, 4], [6, 4, 4], [4, 4, 6]])
def test_two_threads_share_three_items_evenly(sizes):
    loads = Counter()
    for item, _, thread in parts_done(2, sizes):
        loads[thread] += sizes[item] / 2
    assert list(loads.values()) == [sum(sizes) / 2] * 2


@pytest.mark.parametrize("failing", range(3))
def test_a_failure_in_a_relay_is_raised_and_leaves_no_thread_waiting(failing):
    with ThreadPool(2) as pool, pytest.raises(ZeroDivisionError):
        pool.relay_for([5, 5, 5], 0.5)(lambda item: 1 / (item - failing), abs, 3)
