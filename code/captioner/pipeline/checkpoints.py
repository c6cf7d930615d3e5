"""The checkpoints of `assignment.py`. They are run folders, so every `captioner` command takes them."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from types import ModuleType

import numpy as np

from captioner.data.dataset import Origin
from captioner.errors import CaptionerError
from captioner.locations import DATA_FOLDER
from captioner.models.build import load_course_decoder, load_decoder, toolkit_agrees
from captioner.models.contract import Decoder
from captioner.models.course_decoders import constructor_arguments
from captioner.models.probe import probe
from captioner.models.weights import get_weights, parameter_count
from captioner.options.decoders import DECODERS
from captioner.pipeline.course import CLASS_NAMES, Data, Provenance, options_of, provenance
from captioner.pipeline.sources import check_fit
from captioner.runtime.backend import keras, tf
from captioner.storage.corpus import Corpus
from captioner.storage.run import CourseDecoder, ModelSpec, Run, claimed, is_run, written_by
from captioner.training.recipes import course_options
from captioner.training.statistics import training_statistics

_reserved: set[Path] = set()


@contextmanager
def reserved(args: Namespace) -> Iterator[None]:
    """Hold the right to write `args.chkpt_path`, if there is one. Only our own checkpoints are replaced."""
    folder = Path(args.chkpt_path or "").absolute()
    if not args.chkpt_path or folder in _reserved:
        yield
        return
    with claimed(Path(args.chkpt_path)):
        if is_run(folder) and written_by(folder) != "assignment" and not getattr(args, "overwrite", False):
            raise CaptionerError(
                f"{args.chkpt_path} holds a run of `captioner train`. Choose another, or add --overwrite."
            )
        _reserved.add(folder)
        try:
            yield
        finally:
            _reserved.remove(folder)


def check_suits(path: str, corpus: Corpus) -> None:
    """Refuse to test a checkpoint on features or word ids that mean something else to it."""
    check_fit(Run.open(path), corpus, same_ids=True)


def load(path: str, model_class: Callable[..., keras.Model], decoder_module: ModuleType) -> keras.Model:
    """The decoder's class is looked for in `decoder_module`, and then in the running script or notebook."""
    if not path:
        raise CaptionerError("There is no model to load. Give --chkpt_path.")
    run = Run.open(path)
    modules = [decoder_module, sys.modules["__main__"]]
    model = model_class(load_course_decoder(run, modules) if run.course_decoder else load_decoder(run))
    model.built = True
    model.provenance = Provenance(run.window_size, history=list(run.history), run=run)
    return model


def save(model: keras.Model, args: Namespace, data: Data | None) -> None:
    if not args.chkpt_path:
        raise CaptionerError("There is nowhere to save the model. Give --chkpt_path.")
    known, decoder = provenance(model), model.decoder
    if known.run:
        run = replace(known.run, checkpoint={})
    else:
        spec = _describe(model, args)
        run = Run(**vars(spec), vocabulary=None, encoder=None, origin=None)
        if data := data or _training_data(known, spec, args):
            corpus, tokenizer = data.corpus, data.tokenizer
            run.vocabulary, run.encoder = tokenizer, corpus.encoder
            run.origin = Origin(str(data.path.absolute()), corpus.fingerprint)
            run.statistics = training_statistics(
                corpus, corpus.token_ids(corpus.split("train"), tokenizer), tokenizer
            )
    run.command, run.history, run.best_epoch = "assignment", list(known.history), len(known.history)
    run.weights, run.probe, run.parameters = (
        get_weights(decoder),
        probe(decoder, run),
        parameter_count(decoder),
    )
    if run.course_decoder:
        run.course_decoder = replace(run.course_decoder, equals_toolkit=toolkit_agrees(run))
    with reserved(args):
        run.save(Path(args.chkpt_path))


def _describe(model: keras.Model, args: Namespace) -> ModelSpec:
    """The model as it is, even where a script built it otherwise than `args` say."""
    decoder, known = model.decoder, provenance(model)
    flags = options_of(args).used()
    training = {name: flags[name] for name in ("epochs", "batch_size", "optimizer", "lr", "seed")}
    training |= {"weight_decay": flags.get("weight_decay", 0.0)}
    if isinstance(decoder, Decoder):
        kind = next(name for name, options in DECODERS.items() if isinstance(decoder.options, options))
        options = course_options({"type": kind, **training, **asdict(decoder.options)})
        return ModelSpec(options, decoder.vocab_size, decoder.window_size, decoder.feature_shape)

    window_size, feature_size = known.window_size or args.window_size, _feature_size(model)
    vocab_size = decoder(tf.zeros([1, feature_size]), tf.zeros([1, window_size], tf.int32)).shape[-1]
    arguments = constructor_arguments(decoder, (vocab_size, args.hidden_size, window_size))
    name = type(decoder).__name__
    kinds = {class_name: kind for kind, class_name in CLASS_NAMES.items()}
    kind = kinds.get(name, flags["type"] if flags["type"] in CLASS_NAMES else "rnn")
    options = course_options({"type": kind, **training}, arguments)
    return ModelSpec(
        options, vocab_size, window_size, (1, feature_size), course_decoder=CourseDecoder(name, arguments)
    )


def _feature_size(model: keras.Model) -> int:
    if (features := provenance(model).features) is not None:
        return len(features)
    if not (built_with := model.decoder.get_build_config()):
        raise CaptionerError("The model has no weights to save yet. Train it, or call it once.")
    first_input, *_ = built_with.get("shapes_dict", built_with).values()
    return first_input[-1]


def _training_data(known: Provenance, spec: ModelSpec, args: Namespace) -> Data | None:
    """The `data.p` of `args`, unless a script trained on something else. Then the run has no words."""
    path = Path(getattr(args, "data", None) or DATA_FOLDER / "data.p")
    if not path.is_file():
        return None
    data = Data(path)
    if (data.vocab_size, data.feature_size) != (spec.vocab_size, spec.feature_shape[-1]):
        return None
    if known.features is None:  # trained by a bare `model.train`, so only the user's word counts
        return data if getattr(args, "data", None) else None
    return data if np.all(data.file.train_image_features[:, 0] == known.features, axis=1).any() else None
