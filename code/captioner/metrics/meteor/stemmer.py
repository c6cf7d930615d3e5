"""The Porter2 stemmer for English (Porter, 2002), with the rules that METEOR 1.5 has.

Snowball 3 changed them, and NLTK's differ on some words, so no library gives METEOR's stems reliably.
The steps are numbered as in the algorithm's description. "Y" stands for a "y" that is a consonant.
"""

import re
from collections.abc import Iterable

IRREGULAR = {
    **dict(skis="ski", skies="sky", dying="die", lying="lie", tying="tie", idly="idl", gently="gentl"),
    **dict(ugly="ugli", early="earli", only="onli", singly="singl"),
    **{word: word for word in ("sky", "news", "howe", "atlas", "cosmos", "bias", "andes")},
}
NOT_INFLECTED = {"inning", "outing", "canning", "herring", "earring", "proceed", "exceed", "succeed"}
STEP_2 = {
    **dict(tional="tion", enci="ence", anci="ance", abli="able", entli="ent", izer="ize", ization="ize"),
    **dict(ational="ate", ation="ate", ator="ate", alism="al", aliti="al", alli="al", fulness="ful"),
    **dict(ousli="ous", ousness="ous", iveness="ive", iviti="ive", biliti="ble", bli="ble", ogi="og"),
    **dict(fulli="ful", lessli="less", li=""),
}
STEP_3 = dict(
    tional="tion", ational="ate", alize="al", icate="ic", iciti="ic", ical="ic", ful="", ness="", ative=""
)
STEP_4 = dict.fromkeys(
    (
        *("al", "ance", "ence", "er", "ic", "able", "ible", "ant", "ement", "ment", "ent"),
        *("ism", "ate", "iti", "ous", "ive", "ize", "ion"),
    ),
    "",
)
ONLY_AFTER = {"ogi": "l", "li": "cdeghkmnrt", "ion": "st"}  # the letters that must precede these suffixes

VOWEL = re.compile("[aeiouy]")
SYLLABLE = re.compile("[aeiouy][^aeiouy]")
SHORT_SYLLABLE = re.compile("(?:[^aeiouy][aeiouy][^aeiouywxY]|^[aeiouy][^aeiouy])$")
DOUBLE = re.compile(r"([bdfgmnprt])\1$")


def stem(word: str) -> str:
    if word in IRREGULAR or len(word) < 3:
        return IRREGULAR.get(word, word)
    word = re.sub("(^|[aeiouy])y", r"\1Y", word.removeprefix("'"))
    # The regions R1 and R2 begin after the first and the second syllable.
    prefix = re.match("gener|commun|arsen", word)
    r1 = prefix.end() if prefix else _after_syllable(word, 0)
    r2 = _after_syllable(word, r1)

    word = _without_plural(re.sub("'(?:s'?)?$", "", word))  # steps 0 and 1a
    if word not in NOT_INFLECTED:
        word = _without_verb_ending(word, r1)  # step 1b
        word = re.sub("(?<=.[^aeiouy])[yY]$", "i", word)  # step 1c
        word = _replace_suffix(word, STEP_2, r1)
        word = _replace_suffix(word, STEP_3, r2 if word.endswith("ative") else r1)
        word = _replace_suffix(word, STEP_4, r2)
        word = _without_last_letter(word, r1, r2)  # step 5
    return word.replace("Y", "y")


def _after_syllable(word: str, start: int) -> int:
    syllable = SYLLABLE.search(word, start)
    return syllable.end() if syllable else len(word)


def _split(word: str, suffixes: Iterable[str]) -> tuple[str, str]:
    """The word's root, and the longest of `suffixes` that it has."""
    suffix = max(filter(word.endswith, suffixes), key=len, default="")
    return word.removesuffix(suffix), suffix


def _without_plural(word: str) -> str:
    root, suffix = _split(word, ("sses", "ied", "ies", "us", "ss", "s"))
    if suffix == "sses":
        return root + "ss"
    if suffix in ("ied", "ies"):
        return root + ("i" if len(root) > 1 else "ie")
    return root if suffix == "s" and VOWEL.search(root[:-1]) else word


def _without_verb_ending(word: str, r1: int) -> str:
    root, suffix = _split(word, ("eed", "eedly", "ed", "edly", "ing", "ingly"))
    if suffix in ("eed", "eedly"):
        return root + "ee" if len(root) >= r1 else word
    if not suffix or not VOWEL.search(root):
        return word
    if DOUBLE.search(root):
        return root[:-1]
    is_short = len(root) == r1 and SHORT_SYLLABLE.search(root)
    return root + "e" if is_short or root.endswith(("at", "bl", "iz")) else root


def _replace_suffix(word: str, replacements: dict[str, str], region: int) -> str:
    root, suffix = _split(word, replacements)
    if not suffix or len(root) < region or (suffix in ONLY_AFTER and root[-1] not in ONLY_AFTER[suffix]):
        return word
    return root + replacements[suffix]


def _without_last_letter(word: str, r1: int, r2: int) -> str:
    root = word[:-1]
    if word.endswith(("e", "ll")) and len(root) >= r2:
        return root
    return root if word.endswith("e") and len(root) >= r1 and not SHORT_SYLLABLE.search(root) else word
