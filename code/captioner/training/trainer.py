"""A whole run, stage by stage. It is saved after every epoch, and goes on from there as if unbroken."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from captioner.console import counted, notice
from captioner.course.layers import Averages
from captioner.data.mixture import Mixture
from captioner.data.vectors import Words, principal_components, with_vectors
from captioner.decoding import Stepper, decode
from captioner.decoding.statistics import language_of, usual_max_length
from captioner.decoding.subjects import NounTable
from captioner.metrics import score
from captioner.models.build import load_decoder, new_decoder
from captioner.models.model import PackedModel
from captioner.models.probe import probe
from captioner.models.stepping import tensorflow_stepper
from captioner.models.subjects import CODE_SIZE
from captioner.models.weights import get_weights, parameter_count, set_weights
from captioner.options.decoding import DecodeOptions
from captioner.options.training import Options
from captioner.runtime.backend import keras, tf
from captioner.storage.run import Arrays, Epoch, Run
from captioner.training.cluster import is_chief
from captioner.training.data import TrainingData, TrainingSet, dataset_sources, mixture_of
from captioner.training.distribution import DistributedModel, check_in_step, copy_first_replica
from captioner.training.imagined import imagined_examples
from captioner.training.likelihood import LIKELIHOOD, adapt, run_epochs
from captioner.training.new_words import absent_words_kept, start_from_neighbours
from captioner.training.optimizers import FusedAdamW, make_optimizer
from captioner.training.self_critical import self_critical_epochs, steps_in_an_epoch
from captioner.training.statistics import training_statistics
from captioner.training.subjects import new_table, with_mentions, with_picks

SELF_CRITICAL = "self-critical"
IMAGES_SEARCHED_TOGETHER = 200


class Trainer:
    def __init__(self, run: Run, data: TrainingData, folder: Path, parent: Run | None, words: Words) -> None:
        corpus, self.data = data.corpus, data
        self.run, self.corpus, self.folder, self.options = run, corpus, folder, run.options
        self.examples, self.validation = (
            corpus.examples(split, run.tokenizer, run.options.reads_grid, augment=run.options.augment)
            for split in ("train", "val")
        )
        self.text_ids = [[run.tokenizer.framed(caption) for caption in own] for own in data.text]
        keras.utils.set_random_seed(run.options.seed)
        decoder = load_decoder(run) if run.history else new_decoder(run)
        if tf.distribute.has_strategy():
            check_in_step(len(run.history))
        self.model = DistributedModel(decoder) if tf.distribute.has_strategy() else PackedModel(decoder)
        if not run.history:
            self._start(parent, words)
        run.parameters = parameter_count(self.model.decoder)
        self.language = language_of(run.tokenizer, run.statistics)
        self.mixture = self._mixture()

    def _start(self, parent: Run | None, words: Words) -> None:
        """Give a new run its statistics and its first weights."""
        run, corpus, decoder = self.run, self.corpus, self.model.decoder
        run.statistics = training_statistics(
            corpus, [*self.examples.captions, *self.text_ids], run.tokenizer, parent
        )
        adapt(decoder, self.examples)
        if parent:
            newly_tuned = run.options.finetune and not parent.options.finetune
            set_weights(
                decoder.inner if newly_tuned else decoder, get_weights(load_decoder(parent)), grow=True
            )
        if words.vectors:
            table = decoder.embedding.embeddings
            table.assign(with_vectors(table.numpy(), words.vectors))
        if words.meanings:
            decoder.hints.learn(words.meanings)
            if parent:
                start_from_neighbours(decoder, parent.vocab_size, np.bincount(self.examples.labels))
        if run.noun_count:
            run.statistics |= self._count_nouns(parent, words).to_arrays()
        if words.noun_meanings is not None:
            codes = principal_components(dict(enumerate(words.noun_meanings)), CODE_SIZE, run.options.seed)
            decoder.subjects.codes.assign(np.array(list(codes.values())) * CODE_SIZE**0.5)
        if tf.distribute.has_strategy():
            copy_first_replica(decoder.weights)

    def _count_nouns(self, parent: Run | None, words: Words) -> NounTable:
        """The counts of a parent go on."""
        if parent:
            table = NounTable.from_arrays(parent.statistics)
        else:
            assert words.noun_meanings is not None
            table = new_table(words.noun_meanings, np.concatenate(list(self.examples.pooled_vectors())))
        table = with_mentions(table, self.run.tokenizer, self.data.captions)
        return with_picks(table, self.run.tokenizer, self.data.photo_captions, self.examples)

    def _mixture(self) -> Mixture:
        run, sources = self.run, dataset_sources(self.data, self.examples, self.options)
        if self.text_ids:
            meanings = self.model.decoder.hints.meanings.numpy()
            imagined = imagined_examples(self.text_ids, self.examples, meanings)
            sources.append(TrainingSet(imagined, self.options.text_weight, self.data.text))
        nouns = NounTable.from_arrays(run.statistics) if run.noun_count else None
        return mixture_of(sources, run.tokenizer, nouns)

    def train(self) -> None:
        run = self.run
        notice(
            f"Training the {run.options.type} decoder, of {run.parameters:,} parameters, on "
            f"{counted(self.examples.caption_count, 'caption')} "
            f"of {counted(len(self.examples.captions), 'image')}, "
            + (f"{sum(map(len, self.text_ids)):,} captions without photos, " if self.text_ids else "")
            + f"with {run.vocab_size:,} tokens."
        )
        if not self._done(SELF_CRITICAL):
            self._likelihood()
        if self.options.self_critical_epochs:
            self._self_critical()
        self._save(checkpoint={})

    def _likelihood(self) -> None:
        options, done = self.options, self._done(LIKELIHOOD)
        self._begin(options, options.epochs * self.mixture.batch_count(options.batch_size), done)
        if self._out_of_patience():
            return

        labels = np.concatenate([examples.labels for examples, _ in self.mixture.parts])
        keeps_words = options.init_from and options.word_hints

        def train_one_epoch(number: int) -> Averages:
            shuffle = np.random.default_rng([options.seed, number])  # so that a resumed run draws the same
            with absent_words_kept(self.model.decoder, labels) if keeps_words else nullcontext():
                return self.model.train_epoch(self.mixture, options.batch_size, shuffle)

        for result, epoch in run_epochs(self.model, train_one_epoch, range(done, options.epochs)):
            valid = self.model.test_epoch(self.validation, options.batch_size)
            epoch.val_loss, epoch.val_accuracy = valid.loss, valid.accuracy
            self._record(epoch, best=all(valid.loss < (other.val_loss or 0) for other in self.run.history))
            notice(
                f"Epoch {len(self.run.history)}/{options.epochs}: loss {result.loss:.3f}, validation loss "
                f"{valid.loss:.3f}, perplexity {valid.perplexity:.2f}, accuracy {valid.accuracy:.3f} "
                f"({epoch.seconds:.0f} s)"
            )
            if self._out_of_patience():
                notice(f"Stopping early: epoch {self.run.best_epoch} is still the best.")
                return

    def _self_critical(self) -> None:
        run, options, done = self.run, self.options, self._done(SELF_CRITICAL)
        stepper = tensorflow_stepper(self.model.decoder)
        if not done:
            set_weights(self.model.decoder, run.weights)
            run.history[run.best_epoch - 1].val_cider = self._validation_cider(stepper)
        steps = options.self_critical_epochs * steps_in_an_epoch(self.examples, options)
        stage = replace(
            options, optimizer="adamw", lr=options.self_critical_lr, weight_decay=0.0, label_smoothing=0.0
        )
        self._begin(stage, steps, done)
        for reward, seconds in self_critical_epochs(self.model, self.examples, self.language, options, done):
            cider = self._validation_cider(stepper)
            epoch = Epoch(SELF_CRITICAL, seconds, reward=reward, val_cider=cider)
            self._record(epoch, best=cider > (run.history[run.best_epoch - 1].val_cider or 0))
            notice(
                f"Self-critical epoch {self._done(SELF_CRITICAL)}/{options.self_critical_epochs}: "
                f"reward {reward:.1f}, validation CIDEr {cider:.1f} ({seconds:.0f} s)"
            )

    def _validation_cider(self, stepper: Stepper) -> float:
        search = DecodeOptions("greedy", max_length=usual_max_length(self.language))
        images, captions = np.arange(len(self.validation.captions)), []
        for chunk in np.array_split(images, -(-len(images) // IMAGES_SEARCHED_TOGETHER)):
            found = decode(
                stepper, self.validation.read_features(chunk, None), self.language, search, chunk.tolist()
            )
            captions += [self.run.tokenizer.decode(candidates[0].tokens) for candidates in found]
        references = self.corpus.raw_captions(self.corpus.split("val"))
        return score(captions, references, meteor=False).values["cider"] or 0.0

    def _done(self, stage: str) -> int:
        return sum(epoch.stage == stage for epoch in self.run.history)

    def _out_of_patience(self) -> bool:
        return 0 < self.options.patience <= len(self.run.history) - self.run.best_epoch

    def _begin(self, options: Options, steps: int, done: int) -> None:
        """Set up a stage, of which `done` epochs are in the checkpoint."""
        optimizer = make_optimizer(options.optimizer, options.lr, options.weight_decay)
        optimizer.build(self.model.trainable_variables)
        if isinstance(optimizer, FusedAdamW):
            optimizer.trapezoid.plan(first=0, steps=steps)
        self.model.compile(optimizer, options.label_smoothing)
        if done:
            for index, variable in enumerate(self._variables()):
                variable.assign(self.run.checkpoint[str(index)])

    def _record(self, epoch: Epoch, best: bool) -> None:
        run = self.run
        run.history.append(epoch)
        if best:
            run.weights, run.probe = get_weights(self.model.decoder), probe(self.model.decoder, run)
            run.best_epoch = len(run.history)
        self._save(
            {str(index): np.array(variable.numpy()) for index, variable in enumerate(self._variables())}
        )

    def _save(self, checkpoint: Arrays) -> None:
        self.run.checkpoint = checkpoint
        if is_chief():
            self.run.save(self.folder)

    def _variables(self) -> list[keras.Variable]:
        """All that training changes: the weights, the dropout's seeds and the optimizer's state."""
        state = [variable for variable in self.model.optimizer.variables if variable.name != "learning_rate"]
        return [*self.model.decoder.variables, *state]
