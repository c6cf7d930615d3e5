"""How captions are searched for and ranked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from captioner.errors import CaptionerError
from captioner.options.declare import check, flag, option

RANKINGS = ("I", "T", "T+I", "text-tower")  # for retrieval, from the weakest to the strongest
USED_BY = {  # the options that each search reads, besides `max_length`
    "greedy": (),
    "beam": ("beam_size", "length_penalty"),
    "sample": ("temperature", "top_k", "top_p", "seed"),
    "consensus": ("beam_size", "samples", "consensus_temperature", "top_k", "top_p", "seed"),
    "minds-eye": ("temperature", "top_k", "top_p", "seed"),
}


@dataclass(frozen=True)
class DecodeOptions:
    """How a caption is searched for."""

    decode: str = option("consensus", "the search", *USED_BY)
    beam_size: int = option(5, "hypotheses that beam search keeps", low=1, high=100)
    length_penalty: float = option(0.7, "beam search ranks by log p / length ** this", high=10)
    temperature: float = option(1.0, "temperature of sampling", low=0.001, high=100)
    top_k: int = option(0, "sample among this many likeliest words; 0 is all")
    top_p: float = option(1.0, "sample among the likeliest words that have this mass", low=0.001, high=1)
    samples: int = option(24, "samples that a consensus is drawn from", low=2, high=1000)
    consensus_temperature: float = option(0.8, "temperature of those samples", low=0.001, high=100)
    max_length: int = option(30, "most tokens in a caption; follows the training captions", low=1, high=2000)
    seed: int = option(0, "seed of sampling", high=2**31 - 1)

    def __post_init__(self) -> None:
        check(DecodeOptions, vars(self))

    def used(self) -> dict[str, Any]:
        """The search, and the options that it reads."""
        return {name: getattr(self, name) for name in ("decode", *USED_BY[self.decode], "max_length")}


def chosen_search(given: Mapping[str, Any]) -> DecodeOptions:
    """The options that a user has `given`. One that the search would ignore is refused."""
    check(DecodeOptions, given)
    implied: dict[str, Any] = {"decode": "sample"} if given.keys() & {"temperature", "top_k", "top_p"} else {}
    options = DecodeOptions(**implied | dict(given))
    if ignored := given.keys() - options.used().keys():
        name = min(ignored)
        methods = " or ".join(method for method, used in USED_BY.items() if name in used)
        raise CaptionerError(
            f"{flag(name)} has no effect with --decode {options.decode}. "
            f"Leave it out, or use --decode {methods}."
        )
    return options


@dataclass(frozen=True)
class RetrievalOptions:
    """How sentences and images are ranked for each other."""

    ranking: str = option("all", "by reconstruction (I), likelihood (T), both, or SigLIP", "all", *RANKINGS)
    shortlist: int = option(20, "candidates of a query that a large decoder scores in full; 0 is all")

    def __post_init__(self) -> None:
        check(RetrievalOptions, vars(self))
