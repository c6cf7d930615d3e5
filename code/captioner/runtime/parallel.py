"""One job on many items, with every core busy."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

from captioner.runtime.hardware import core_count

Item = TypeVar("Item")
Result = TypeVar("Result")

WORKER = "captioner-worker"


def parallel_map(job: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`job(item)` for each item, in order, reading only a few items ahead. A lone item gets no worker."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2:
        yield from map(job, first)
        return
    workers = core_count() + 1  # so that one is always ready while another runs Python
    ahead: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(workers, WORKER)
    try:
        for item in chain(first, items):
            ahead.append(pool.submit(job, item))
            while ahead and (ahead[0].done() or len(ahead) > 4 * workers):
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def shares_the_cores() -> bool:
    """Whether this thread is a worker of `parallel_map`, and so should keep to one core."""
    return threading.current_thread().name.startswith(WORKER)
