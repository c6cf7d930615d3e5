"""Notices and progress, on standard error. Results go to standard output with `print`."""

import sys
import time
import unicodedata
from collections.abc import Generator, Iterable, Sized
from datetime import timedelta
from functools import cache
from typing import TypeVar

T = TypeVar("T")

SECONDS_BETWEEN_LOG_LINES = 10


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: object) -> str:
    """One line that a terminal shows as it is: control characters are spelled out."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in str(text))


def notice(message: object) -> None:
    print(printable(message), file=sys.stderr, flush=True)


@cache
def notice_once(message: str) -> None:
    """For what one job finds several times, as when a sweep reads its dataset for each run."""
    notice(message)


def progress(items: Iterable[T], description: str, total: int | None = None) -> Generator[T, None, None]:
    """Yield `items` under a progress bar on a terminal, or with an occasional line in a log."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    show = _with_a_bar if sys.stderr.isatty() else _with_log_lines
    return show(items, description, total)


def _with_a_bar(items: Iterable[T], description: str, total: int | None) -> Generator[T, None, None]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), "left" if total else "", MofNCompleteColumn())
    console = Console(stderr=True, soft_wrap=True)  # so that a long result above the bar stays one line
    with Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        yield from bar.track(items, total=total, description=escape(printable(description)))


def _with_log_lines(items: Iterable[T], description: str, total: int | None) -> Generator[T, None, None]:
    started = shown = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        now = time.monotonic()
        if done == 1:
            started = now  # the first item includes loading the model, which says nothing about the rest
        elif now - shown > SECONDS_BETWEEN_LOG_LINES:
            line = f"{description}: {done}/{total or '?'}"
            if total:
                seconds_each = (now - started) / (done - 1)
                line += f", {timedelta(seconds=round(seconds_each * max(0, total - done)))} left"
            notice(line)
            shown = now
