"""Self-critical training (Rennie et al., 2017): make the samples with a better CIDEr-D likelier.

The baseline of each sample is the mean reward of its image's samples (Luo, 2020). The gradient is then
that of the usual loss, with each sample weighted by its advantage, so the usual training step serves.
"""

import time
from collections.abc import Iterator
from statistics import fmean

import numpy as np

from captioner.console import progress
from captioner.data.batches import Examples
from captioner.decoding import Language, sample
from captioner.decoding.search import NotANumberError
from captioner.decoding.statistics import usual_max_length
from captioner.metrics.cider import DocumentFrequencies, cider_d
from captioner.models.model import PackedModel
from captioner.models.stepping import tensorflow_stepper
from captioner.options.training import Options
from captioner.training.likelihood import check_finite

SAMPLES = 5


def images_in_a_step(options: Options) -> int:
    return max(1, options.batch_size // SAMPLES)


def steps_in_an_epoch(examples: Examples, options: Options) -> int:
    return -(-len(examples.captions) // images_in_a_step(options))


def self_critical_epochs(
    model: PackedModel, examples: Examples, language: Language, options: Options, done: int = 0
) -> Iterator[tuple[float, float]]:
    """The mean reward and the seconds of each epoch after the first `done`."""
    stepper = tensorflow_stepper(model.decoder)
    frequencies = DocumentFrequencies.count(examples.captions)
    max_length = usual_max_length(language)
    usual_tokens = np.float32(len(examples.labels) / examples.batch_count(options.batch_size))

    def step(images: np.ndarray, rng: np.random.Generator) -> float:
        features = examples.read_features(images, rng)
        drawn = sample(
            stepper, features, language, SAMPLES, max_length, rng.integers(2**31, size=len(images)).tolist()
        )
        # References keep their <end>, so a caption that stops at "in a" loses reward.
        references = [[caption[1:] for caption in examples.captions[image]] for image in images]
        rewards = np.array(cider_d(drawn, references, frequencies))  # (B, SAMPLES)
        advantages = rewards - rewards.mean(axis=1, keepdims=True)
        captions = [[(language.start, *tokens) for tokens in own] for own in drawn]
        weighted = Examples(captions, lambda chosen, _: features[chosen], advantages.ravel())
        model.run(model.train_packed, weighted.batch(np.arange(len(weighted.row_images))), usual_tokens)
        return rewards.mean()

    for epoch in range(done, options.self_critical_epochs):
        started, rng = time.perf_counter(), np.random.default_rng([options.seed, options.epochs + epoch])
        order = rng.permutation(len(examples.captions))
        batches = np.array_split(order, steps_in_an_epoch(examples, options))
        try:
            reward = fmean(step(images, rng) for images in progress(batches, "Self-critical training"))
        except NotANumberError:
            reward = np.nan
        check_finite(model, reward, f"self-critical epoch {epoch + 1}", "--self-critical-lr")
        yield 100 * reward, time.perf_counter() - started
