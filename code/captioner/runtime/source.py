"""A digest of our own source, so that an edit to the code never meets a result that the old code cached."""

import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[1]


@cache
def source_digest(*parts: str | Path) -> str:
    """Of some Python files, or folders of them. A relative path starts at the package."""
    digest = hashlib.sha256()
    for part in parts:
        for path in _python_files(PACKAGE / part):
            digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:32]


def _python_files(path: Path) -> Iterator[Path]:
    yield from sorted(path.rglob("*.py")) if path.is_dir() else [path]
