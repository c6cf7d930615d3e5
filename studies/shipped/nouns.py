"""Write the shipped model's nouns: WordNet's animals, plants, foods and objects of which photos exist.

This needs `pip install inflect wordfreq`. The result, nouns.csv, is kept beside this file.
"""

import argparse
import csv
from collections import Counter
from functools import cache
from pathlib import Path

import inflect
from screen import is_acceptable
from wordfreq import zipf_frequency
from wordnet import DEBIAN, Synset, WordNet

ANIMAL, ARTIFACT, FOOD, NATURAL_OBJECT, PERSON, PLANT = 5, 6, 13, 17, 18, 20
PRIMATE = "n02469914"
CONCRETE = (ANIMAL, ARTIFACT, FOOD, NATURAL_OBJECT, PLANT)
# Whole branches that would tell of a person's health or religion, or take a person for an animal.
PRIVATE = (
    "medicine",
    "drug of abuse",
    "contraceptive",
    "prosthesis",
    "vestment",
    "hominid",
    "sanitary napkin",
)
# Nobody describes a photo with these, so an unsure model should not fall back on them.
TOO_ABSTRACT = (
    "animal appliance area artifact bovine canine clothing connection container control conveyance course "
    "covering craft cutter device equine equipment establishment fare feline food foodstuff framework "
    "furnishing furniture garment housing ingredient instrument invertebrate junction mammal mechanism "
    "nutriment placental primate structure sweet system vehicle vertebrate vessel young carnivore ungulate "
    "ruminant arthropod passerine angiosperm composite attire dwelling enclosure fastener fabric durables "
    "alcohol amphipod beverage citrus conifer crustacean echinoderm fungus headdress herb ironmongery "
    "livestock machine makeup neckwear reptile rodent utensil weapon woodwind"
)
# WordNet knows an object of each name, but SigLIP finds something else.
MISLEADING = (
    "breakfast brass brunch cartwheel china date deck delft dinner downhill flood grocery gum hip kiss "
    "lunch mart meal paint panting planking recess recording stall supper switch transit uphill"
)
PRIVATE_THINGS = ("face veil", "hearing aid", "prayer shawl")
UNUSED = frozenset(
    [*TOO_ABSTRACT.split(), *MISLEADING.split(), *PRIVATE_THINGS, "marching order", "toothed whale"]
)
# Things whose names are also words for people, and which no photo of a person would be given.
ALSO_PEOPLE = (
    "boxer burger calculator cardinal computer crane cuckoo fan hog mannequin monitor ostrich ottoman "
    "pacifier planter printer ruler shrimp skunk speaker tiger toaster trailer washer whale"
)
# What people call these things, where the rules below would choose a synonym.
EVERYDAY_NAMES = (
    "airplane, baseball bat, baseball glove, couch, fire hydrant, fire truck, hot dog, ladybug, laptop, "
    "motorcycle, parking meter, refrigerator, remote control, teddy bear, red panda, book, church, glass, "
    "newspaper, radio, table, television, van, guinea pig, porcupine, ant, violin, lemon"
)
# Without these, the best fit for a portrait would be some object or animal.
PEOPLE = ("person", "man", "woman", "child", "boy", "girl", "baby")
RARE_WORD = 1.0  # Zipf frequency; a rarer word is a specialist's
LATIN_WORD = 1.8  # as the second word of "Pieris rapae"
EVERYDAY_WORD = 3.0
VERY_COMMON_WORD = 4.6
CATEGORY_WORD = 2.5
PHRASE_FREQUENCY = 2.0  # of any name of several words, since wordfreq knows single words alone
MANY_KINDS = 12


class Namer:
    """Chooses the one name under which a synset is said."""

    def __init__(self, wordnet: WordNet) -> None:
        self.wordnet = wordnet
        self.name = cache(self._name)

    def _name(self, synset: Synset) -> str | None:
        usable = [lemma for lemma in synset.lemmas if self._is_usable(lemma)]
        if synset.topic not in CONCRETE or self._is_private(synset) or not usable:
            return None
        if synset.lemmas[0] in UNUSED:
            return None
        plain = [lemma for lemma in usable if self._is_everyday_name(lemma, synset)]
        return (plain or usable)[0]

    def concrete_sense(self, name: str) -> Synset:
        return next(sense for sense in self._senses(name) if sense.topic in CONCRETE)

    def is_mostly_abstract(self, name: str) -> bool:
        """True of "date" and "action", which SigLIP would not take for a fruit and a part of a gun."""
        return (
            zipf_frequency(name, "en") >= VERY_COMMON_WORD
            and self._commonest_sense(name).topic not in CONCRETE
        )

    def _is_private(self, synset: Synset) -> bool:
        branch = {lemma for one in (synset, *self.wordnet.ancestors(synset)) for lemma in one.lemmas}
        return bool(branch.intersection(PRIVATE)) and "beverage" not in branch

    def _is_usable(self, lemma: str) -> bool:
        words = lemma.replace("-", " ").split()
        is_spelled = all(word.removesuffix("'s").isalpha() for word in words) and len(lemma) > 2
        is_known = min(zipf_frequency(word, "en") for word in words) >= RARE_WORD
        is_latin = len(words) == 2 and words[0].istitle() and zipf_frequency(words[1], "en") < LATIN_WORD
        is_wanted = is_acceptable(lemma) and lemma not in UNUSED and not is_latin
        return len(words) <= 3 and is_spelled and is_known and is_wanted and not self._is_person(lemma)

    def _is_person(self, lemma: str) -> bool:
        return self._commonest_sense(lemma).topic == PERSON and lemma not in ALSO_PEOPLE.split()

    def _is_everyday_name(self, lemma: str, synset: Synset) -> bool:
        """True of "cellphone", and so that is said in place of "cellular telephone"."""
        is_common = lemma.isalpha() and zipf_frequency(lemma, "en") >= EVERYDAY_WORD
        return is_common and self._commonest_sense(lemma) == synset

    def _commonest_sense(self, lemma: str) -> Synset:
        return self._senses(lemma)[0]

    def _senses(self, lemma: str) -> list[Synset]:
        senses = (self.wordnet.synsets[id] for id in self.wordnet.senses[lemma.lower()])
        return [sense for sense in senses if lemma in sense.lemmas]


def rows(wordnet: WordNet, pictured: set[str]) -> list[tuple[str, str, str, float]]:
    """Each name once, in its commonest concrete sense."""
    namer, english = Namer(wordnet), inflect.engine()
    names = {name for id in pictured if (name := namer.name(wordnet.synsets[id]))}
    names = {name for name in names if not namer.is_mostly_abstract(name)} | set(EVERYDAY_NAMES.split(", "))
    chosen = {namer.concrete_sense(name): name for name in sorted(names, key=_plainness)}
    kinds = Counter(ancestor for synset in chosen for ancestor in set(wordnet.ancestors(synset)))
    for synset, name in list(chosen.items()):
        if kinds[synset] >= MANY_KINDS and not (
            name.isalpha() and zipf_frequency(name, "en") >= CATEGORY_WORD
        ):
            del chosen[synset]  # a taxonomist's term, such as "even-toed ungulate"

    def broader(synset: Synset) -> str:
        return next((chosen[ancestor] for ancestor in wordnet.ancestors(synset) if ancestor in chosen), "")

    def plural(name: str) -> str:
        *first, last = name.split()
        is_plural = last.endswith("s") and not last.endswith(("ss", "us", "is"))
        return name if is_plural else " ".join([*first, english.plural_noun(last)])

    apes = {
        name for synset, name in chosen.items() if PRIMATE in (one.id for one in wordnet.ancestors(synset))
    }

    def frequency(name: str) -> float:
        if name in apes:  # a person must never be taken for one, so only a clear photo gets these
            return 0.0
        return zipf_frequency(name, "en") if name.isalpha() else PHRASE_FREQUENCY

    broader_terms = {name: broader(synset) for synset, name in chosen.items()}
    broader_terms |= dict.fromkeys(PEOPLE, "person") | {"person": ""}
    return sorted((name, plural(name), term, frequency(name)) for name, term in broader_terms.items())


def _plainness(name: str) -> tuple[bool, float, str]:
    """Where two names mean one thing, the later in this order is kept."""
    return name in EVERYDAY_NAMES.split(", "), zipf_frequency(name, "en"), name


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("synsets", type=Path, help="ids of pictured synsets: timm's imagenet12k_synsets.txt")
    parser.add_argument("--wordnet", type=Path, default=DEBIAN)
    args = parser.parse_args()
    with Path(__file__).with_suffix(".csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["noun", "plural", "broader", "frequency"])
        table.writerows(rows(WordNet(args.wordnet), set(args.synsets.read_text().split())))
