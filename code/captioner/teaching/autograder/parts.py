"""The parts of the assignment, and the verdict on one."""

from dataclasses import dataclass, field
from typing import NamedTuple

COURSE_MODULES = ("transformer", "decoder", "model")


class GradedPart(NamedTuple):
    title: str
    heading: str  # of its column in a table
    uses: tuple[str, ...] = ()  # earlier parts that it calls. Those that failed are replaced by stand-ins


_ATTENTION = ("attention_matrix", "attention_head", "multi_headed_attention")
_BLOCK = ("block_attention", "block_residuals")
_POSITIONS = ("positional_table", "positional_encoding")

# Each is checked by the function of the same name in `checks`.
PARTS = {
    "loss": GradedPart("loss_function", "Loss"),
    "accuracy": GradedPart("accuracy_function", "Accuracy"),
    "testing": GradedPart("ImageCaptionModel.test", "Test", ("loss", "accuracy")),
    "training": GradedPart("ImageCaptionModel.train", "Train", ("loss", "accuracy")),
    "rnn_decoder": GradedPart("RNNDecoder", "RNN"),
    "attention_matrix": GradedPart("AttentionMatrix", "Matrix"),
    "attention_head": GradedPart("AttentionHead", "Head", _ATTENTION[:1]),
    "multi_headed_attention": GradedPart("MultiHeadedAttention", "Heads", _ATTENTION[:2]),
    "block_attention": GradedPart("TransformerBlock: attention", "Block", _ATTENTION),
    "block_residuals": GradedPart("TransformerBlock: residuals, norms and feed-forward", "Norms", _ATTENTION),
    "positional_table": GradedPart("positional_encoding", "Sines"),
    "positional_encoding": GradedPart("PositionalEncoding", "Positions", _POSITIONS[:1]),
    "transformer_decoder": GradedPart("TransformerDecoder", "Transformer", _ATTENTION + _BLOCK + _POSITIONS),
    "rnn_perplexity": GradedPart("RNN: test perplexity", "RNN ppl"),
    "transformer_perplexity": GradedPart("Transformer: test perplexity", "Tr. ppl"),
}


@dataclass
class Verdict:
    """`outcome` is one of these:

    passed
    failed    the code is wrong or unwritten
    version   the code needs other versions of its libraries
    stopped   it hung, ran out of memory or ended the process
    missing   there is no checkpoint, or no data to test it on
    foreign   the checkpoint was trained on other data
    """

    outcome: str
    message: str = ""
    advice: list[str] = field(default_factory=list)  # costs no points

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"


class CheckFailed(Exception):
    """Ends a check. The message is for the student."""

    def __init__(self, message: str, outcome: str = "failed") -> None:
        super().__init__(message)
        self.outcome = outcome


class GradingError(Exception):
    """Something that the teacher can put right. No student is to blame."""
