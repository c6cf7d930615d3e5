"""The decoding methods, each a choice of rules, strategies and a ranking."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from captioner.decoding.beam import Beam
from captioner.decoding.consensus import Caption, agreement
from captioner.decoding.language import Language
from captioner.decoding.rules import CaptionRules, Rules
from captioner.decoding.sampling import Chances, Sampler, StratifiedSampler
from captioner.decoding.search import Path, Strategy, search
from captioner.decoding.stepper import Extras, Stepper
from captioner.decoding.tree import Tree
from captioner.errors import CaptionerError
from captioner.options.decoding import DecodeOptions

MINDS_EYE_SAMPLES = 100  # as in Chen and Zitnick
FURTHER_CANDIDATES = 8  # of a consensus, beyond the beam's number. Less likely ones hardly ever win


class Candidate(NamedTuple):
    tokens: Caption  # without the start and end tokens
    score: float  # higher is better; its scale depends on the method
    confidence: float  # from 0 to 1


def decode(
    stepper: Stepper, features: Any, language: Language, options: DecodeOptions, seeds: Sequence[int]
) -> list[list[Candidate]]:
    """Each image's distinct captions, best first. `seeds` has one number an image, for its random draws."""
    if not len(seeds):
        return []
    generators = [_generator(options.seed, seed) for seed in seeds]

    def beam(size: int) -> Beam:
        return Beam(len(seeds), size, language.end)

    def sampler(count: int, temperature: float) -> Sampler:
        return Sampler(generators, count, temperature, options.top_k, options.top_p)

    def run(*strategies: Strategy, lengths: np.ndarray | None = None) -> list[list[list[Path]]]:
        return search(stepper, features, CaptionRules(language, options.max_length, lengths), strategies)

    def likelihood(path: Path) -> float:
        return path.log_prob / len(path.tokens) ** options.length_penalty

    match options.decode:
        case "consensus":
            # The draws only estimate a mean, so they need not follow the features, as a sample's do.
            same = [_generator(options.seed) for _ in seeds]
            votes = StratifiedSampler(
                same, options.samples, options.consensus_temperature, options.top_k, options.top_p
            )
            beams, samples = run(beam(options.beam_size), votes)
            pools = [_ranked(a + b, language, _confidence) for a, b in zip(beams, samples, strict=True)]
            pools = [pool[: options.beam_size + FURTHER_CANDIDATES] for pool in pools]
            return _by_consensus(pools, samples, votes.chances, language)
        case "minds-eye":
            lengths = _draw_lengths(language.lengths, options.max_length, generators)
            (found,) = run(sampler(MINDS_EYE_SAMPLES, options.temperature), lengths=lengths)
            return [_ranked(paths, language, lambda path: path.log_prob - path.error) for paths in found]
        case "sample":
            (found,) = run(sampler(1, options.temperature))
        case "beam":
            (found,) = run(beam(options.beam_size))
        case "greedy":
            (found,) = run(beam(1))
    return [_ranked(paths, language, likelihood) for paths in found]


def hypotheses(options: DecodeOptions) -> int:
    """How many `decode` follows for each image."""
    consensus = options.beam_size + options.samples
    counts = {"beam": options.beam_size, "consensus": consensus, "minds-eye": MINDS_EYE_SAMPLES}
    return counts.get(options.decode, 1)


def sample(
    stepper: Stepper,
    features: Any,
    language: Language,
    count: int,
    max_length: int,
    seeds: Sequence[int],
    temperature: float = 1.0,
) -> list[list[Caption]]:
    """`count` raw draws an image, shortest first, for self-critical training. They keep their end token."""
    sampler = Sampler([_generator(seed) for seed in seeds], count, temperature)
    (found,) = search(stepper, features, Rules(language, max_length), [sampler])
    return [[path.tokens for path in paths] for paths in found]


def replay(stepper: Stepper, features: Any, tokens: Sequence[int], language: Language) -> list[Extras]:
    """The extras, without a batch axis, of the step that predicts each token of one image's caption."""
    tree = Tree(stepper, features, language.start)
    steps = []
    for token in tokens:
        _, extras = tree.predict()
        steps.append({name: value[0] for name, value in extras.items()})
        tree.grow(np.array([0]), np.array([token]))
    return steps


def _generator(*seeds: int) -> np.random.Generator:
    return np.random.default_rng([int(seed) % 2**64 for seed in seeds])


def _draw_lengths(counts: np.ndarray, max_length: int, generators: list[np.random.Generator]) -> np.ndarray:
    """A training caption's length for each image, cut to leave a step for the end token."""
    drawn = [rng.choice(len(counts), p=counts / counts.sum()) for rng in generators]
    return np.maximum(np.minimum(drawn, max_length - 1), 1)


def _words(path: Path, language: Language) -> Caption:
    return path.tokens[:-1] if path.tokens[-1] == language.end else path.tokens


def _ranked(paths: list[Path], language: Language, score: Callable[[Path], float]) -> list[Candidate]:
    """The distinct captions, best first. Those cut off, then those ending badly, serve if no others do."""
    blank, bad_endings = set(language.blank.tolist()), set(language.bad_endings.tolist())
    by_flaw: dict[tuple[bool, bool], dict[Caption, Candidate]] = {}
    for path in paths:
        words = _words(path, language)
        if visible := [word for word in words if word not in blank]:
            flaw = (visible[-1] in bad_endings, path.tokens[-1] != language.end)
            by_flaw.setdefault(flaw, {})[words] = Candidate(words, score(path), _confidence(path))
    if not by_flaw:
        raise CaptionerError("the model knows no word to say: train it on more captions")
    return _best_first(list(by_flaw[min(by_flaw)].values()))


def _confidence(path: Path) -> float:
    """The geometric mean of its tokens' probabilities."""
    return float(np.exp(path.log_prob / len(path.tokens)))


def _by_consensus(
    pools: list[list[Candidate]], samples: list[list[Path]], chances: list[Chances], language: Language
) -> list[list[Candidate]]:
    """Rank the pools again, by agreement with the samples. Ties keep their order."""
    captions = [[candidate.tokens for candidate in pool] for pool in pools]
    drawn = [[_words(path, language) for path in paths] for paths in samples]
    scores = agreement(captions, drawn, chances, language.frequencies)
    return [
        _best_first(
            [one._replace(score=round(float(score), 6)) for one, score in zip(pool, own, strict=True)]
        )
        for pool, own in zip(pools, scores, strict=True)
    ]


def _best_first(candidates: list[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: -candidate.score)
