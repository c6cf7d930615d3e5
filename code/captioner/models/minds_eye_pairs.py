"""The Mind's Eye's scores for every pair of a sentence and an image, without a full pass for each.

Only s depends on the image, so all else is computed once a sentence. Sentences share the states of their
common beginnings, and a word's probability needs just the classes and its own class's words.
"""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import cast

import numpy as np

from captioner.console import progress
from captioner.data.batches import Examples, TokenIds
from captioner.models.contract import Decoder
from captioner.models.minds_eye import MindsEyeDecoder
from captioner.models.recurrent import Timeline
from captioner.models.word_classes import histories
from captioner.runtime.backend import tf


class Pairs:
    """S sentences with N tokens in all, and I images."""

    def __init__(self, model: Decoder, features: Iterable[np.ndarray], sentences: Sequence[TokenIds]) -> None:
        """`model` is a Mind's Eye, fine-tuned or not, and `features` come in batches."""
        self.decoder = cast(MindsEyeDecoder, getattr(model, "inner", model))
        self.sentences = sentences
        starts = [model.start(tf.constant(batch)) for batch in features]
        self.images = {name: np.concatenate([state[name] for state in starts]) for name in starts[0]}

        row = Examples([sentences], lambda images, _: images)  # all sentences, end to end
        self.tokens, self.positions = row.tokens, row.positions  # (N,)
        self.firsts = np.flatnonzero(row.positions == 0)  # (S,)
        self.u = np.zeros((len(row.tokens), 0), np.float32)  # (N, hidden), if there is that layer
        if layer := self.decoder.u:
            timeline = Timeline(row.positions[None])
            gates = layer.gates(self.decoder.embed(timeline.by_time(row.tokens)))
            self.u = timeline.by_row(layer.run(gates, (tf.zeros([1, layer.size]),), timeline))[0].numpy()

    def errors(self) -> np.ndarray:
        """(S, I): the weighted reconstruction error, averaged over a sentence's words."""
        words = self.positions > 0
        shares = words / np.add.reduceat(words, self.firsts, dtype=int).clip(1)[np.cumsum(~words) - 1]
        own = self.decoder.reconstruction.error(self.u, 0.0).numpy()  # the part that no image changes
        own, u = (np.add.reduceat(x * shares[:, None], self.firsts) for x in (own[:, None], self.u))
        return self.decoder.reconstruction_weight * (own - 2 * u @ self.images["image_target"].T)

    def log_likelihoods(self) -> np.ndarray:
        """(S, I): log P(sentence | image), for a decoder with word classes."""
        decoder, next_word = self.decoder, _NextWord(self)
        words = decoder.embed(tf.range(decoder.vocab_size))
        gates = decoder.s.gates(words).numpy()[:, :, None]  # (V, hidden, 1)
        recurrent, image = decoder.s.recurrent.kernel.numpy().T, self.images["image"].T.copy()
        longest = max(map(len, self.sentences))
        states = np.zeros((longest, *image.shape), np.float32)  # s after each token of the current sentence
        totals = np.zeros((longest, image.shape[1]))  # and the log-probability up to there
        result, last = np.empty((len(self.sentences), image.shape[1])), self.sentences[0][:1]

        for index in progress(sorted(range(len(result)), key=lambda i: list(self.sentences[i])), "Ranking"):
            sentence = self.sentences[index]
            shared = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(sentence, last, strict=False))))
            for t in range(shared - 1, len(sentence) - 1):
                s = np.matmul(recurrent, states[t], out=states[t + 1])  # (hidden, I)
                s += image
                s += gates[sentence[t]]
                np.tanh(s, out=s)
                totals[t + 1] = totals[t] + next_word(s, self.firsts[index] + t, sentence[t + 1])
            result[index], last = totals[len(sentence) - 1], sentence
        return result


class _NextWord:
    """The output layer, cut down to the rows that one word needs: all C classes, then its class's words."""

    def __init__(self, pairs: Pairs) -> None:
        decoder, output = pairs.decoder, pairs.decoder.next_word
        self.count, self.size, self.ranks = output.class_count, output.class_size, output.ranks.numpy()
        from_s, from_u = np.split(decoder.to_embedding.kernel.numpy(), [decoder.hidden_size])
        self.without_s = pairs.u @ from_u + decoder.to_embedding.bias.numpy()  # (N, E)
        shortcuts = decoder.shortcuts(histories(pairs.tokens[None], pairs.positions[None])[0])
        self.shortcuts = np.roll(shortcuts, self.count, axis=1)  # (N, C + S)

        vectors, biases = decoder.classifier.embedding.embeddings.numpy(), decoder.classifier.bias.numpy()
        members = np.split(np.argsort(self.ranks), range(self.size, len(self.ranks), self.size))
        self.kernels = [np.vstack([output.classes.kernel.numpy().T, vectors[words]]) for words in members]
        self.biases = [np.append(output.classes.bias.numpy(), biases[words]) for words in members]
        self.from_s = [kernel @ from_s.T for kernel in self.kernels]

    def __call__(self, s: np.ndarray, token: int, word: int) -> np.ndarray:
        """(I,): the log-probability of `word` after the `token`th of the N tokens."""
        group, slot = divmod(self.ranks[word], self.size)
        fixed = self.kernels[group] @ self.without_s[token] + self.biases[group]
        logits = self.from_s[group] @ s  # (C + S, I)
        logits += (fixed + self.shortcuts[token, : len(fixed)])[:, None]
        for part in np.split(logits, [self.count]):  # two softmaxes, each shifted so that `exp` is safe
            part -= part.max(axis=0)
        chosen = logits[group] + logits[self.count + slot]
        np.exp(logits, out=logits)
        return chosen - np.log(logits[: self.count].sum(axis=0)) - np.log(logits[self.count :].sum(axis=0))
