"""How captions are searched for and ranked."""

from dataclasses import dataclass

from captioner.options.declare import check, option

RANKINGS = ("I", "T", "T+I", "text-tower")  # for retrieval, from the weakest to the strongest


@dataclass(frozen=True)
class DecodeOptions:
    """How a caption is searched for."""

    decode: str = option("consensus", "the search", "greedy", "beam", "sample", "consensus", "minds-eye")
    beam_size: int = option(5, "hypotheses that beam search keeps", low=1, high=100)
    length_penalty: float = option(0.7, "beam search ranks by log p / length ** this", high=10)
    temperature: float = option(1.0, "temperature of sampling", low=0.001, high=100)
    top_k: int = option(0, "sample among this many likeliest words; 0 is all")
    top_p: float = option(1.0, "sample among the likeliest words that have this mass", low=0.001, high=1)
    samples: int = option(64, "samples that a consensus is drawn from", low=2, high=1000)
    consensus_temperature: float = option(0.8, "temperature of those samples", low=0.001, high=100)
    max_length: int = option(30, "most tokens in a caption; follows the training captions", low=1, high=2000)
    seed: int = option(0, "seed of sampling", high=2**31 - 1)

    def __post_init__(self) -> None:
        check(DecodeOptions, vars(self))


@dataclass(frozen=True)
class RetrievalOptions:
    """How sentences and images are ranked for each other."""

    ranking: str = option("all", "by reconstruction (I), likelihood (T), both, or SigLIP", "all", *RANKINGS)
    shortlist: int = option(20, "candidates of a query that a large decoder scores in full; 0 is all")

    def __post_init__(self) -> None:
        check(RetrievalOptions, vars(self))
