"""WordNet 3.0's nouns, read from its `dict` folder. Debian's wordnet-base puts that in /usr/share/wordnet."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

DEBIAN = Path("/usr/share/wordnet")


@dataclass(frozen=True)
class Synset:
    id: str  # as ImageNet writes it, such as n01443537
    topic: int  # the lexicographer's file, such as 5 for animals
    lemmas: tuple[str, ...]
    parents: tuple[str, ...]
    usages: tuple[str, ...]  # such as slang, or a trade name


class WordNet:
    def __init__(self, folder: Path = DEBIAN) -> None:
        self.synsets = {synset.id: synset for synset in map(_synset, _entries(folder / "data.noun"))}
        # Each lemma's synsets, the commonest sense first.
        self.senses = {
            fields[0].replace("_", " "): [f"n{offset}" for offset in fields[-int(fields[2]) :]]
            for fields in _entries(folder / "index.noun")
        }

    def ancestors(self, synset: Synset) -> Iterator[Synset]:
        """Its broader terms, the nearest first."""
        level = [synset]
        while level := [self.synsets[parent] for child in level for parent in child.parents]:
            yield from level


def _entries(path: Path) -> Iterator[list[str]]:
    for line in path.read_text(encoding="ascii").splitlines():
        if not line.startswith(" "):  # those are the licence
            yield line.partition(" | ")[0].split()


def _synset(fields: list[str]) -> Synset:
    after_lemmas = 4 + 2 * int(fields[3], 16)
    pointers = fields[after_lemmas + 1 :]

    def targets(symbol: str) -> tuple[str, ...]:
        return tuple(f"n{pointers[i + 1]}" for i in range(0, len(pointers), 4) if pointers[i] == symbol)

    lemmas = tuple(lemma.replace("_", " ") for lemma in fields[4:after_lemmas:2])
    return Synset(f"n{fields[0]}", int(fields[1]), lemmas, targets("@"), targets(";u"))
