"""What a run keeps of its training data: the phrases that decoding needs, and the photos that it has seen."""

from collections.abc import Sequence

from captioner.data.batches import TokenIds
from captioner.data.tokenizers import Tokenizer
from captioner.decoding.statistics import count_statistics
from captioner.storage.corpus import Corpus
from captioner.storage.run import Arrays, Run
from captioner.storage.seen import record_seen
from captioner.training.recipes import knows_the_words


def training_statistics(
    corpus: Corpus, captions: Sequence[Sequence[TokenIds]], tokenizer: Tokenizer, parent: Run | None = None
) -> Arrays:
    """`captions` are those of each training photo, and `parent` is the run that this one starts from."""
    earlier = parent.statistics if parent and knows_the_words(parent.tokenizer, corpus) else None
    return count_statistics(captions, tokenizer, earlier) | record_seen(
        corpus, parent.statistics if parent else {}
    )
