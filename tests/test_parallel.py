import itertools
import threading

import pytest

from captioner.runtime.hardware import core_count
from captioner.runtime.parallel import parallel_map, shares_the_cores


def test_results_keep_their_order_when_a_later_one_ends_first():
    second_done = threading.Event()

    def job(item):
        assert second_done.wait(30) if item == 0 else second_done.set() is None
        return item * 2

    assert list(parallel_map(job, range(50))) == list(range(0, 100, 2))


def test_an_endless_input_is_read_only_a_little_ahead():
    items = itertools.count()
    assert list(itertools.islice(parallel_map(str, items), 3)) == ["0", "1", "2"]
    assert next(items) <= 4 + 4 * (core_count() + 1)


def test_only_several_items_share_the_cores():
    found = [list(parallel_map(lambda _: shares_the_cores(), range(count))) for count in range(3)]
    assert found == [[], [False], [True, True]]


def test_an_error_comes_in_its_turn():
    results = parallel_map(lambda item: 1 / item, [1, 2, 0, 4])
    assert (next(results), next(results)) == (1, 0.5)
    with pytest.raises(ZeroDivisionError):
        next(results)
