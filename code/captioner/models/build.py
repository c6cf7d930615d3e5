"""From a run's description to its decoder, with the check that the code still fits the weights."""

import importlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType

from captioner import course
from captioner.errors import CaptionerError
from captioner.models.contract import Decoder
from captioner.models.course_decoders import FullPassDecoder, find_class, toolkit_weights
from captioner.models.finetuned import FineTuned
from captioner.models.known_answers import gives_known_answers
from captioner.models.precision import set_training_dtype
from captioner.models.probe import agree, probe, probe_input
from captioner.models.weights import WeightMismatchError, set_weights
from captioner.runtime.backend import keras, tf
from captioner.storage.run import Arrays, ModelSpec, Run


def new_decoder(spec: ModelSpec) -> Decoder:
    """The toolkit's decoder that `spec` describes, untrained."""
    options = spec.options
    module, name = options.decoder.implementation.split(".")
    decoder_class = getattr(importlib.import_module(f"captioner.models.{module}"), name)
    decoder = decoder_class(spec.vocab_size, spec.window_size, options.decoder)
    if options.freeze_vectors:
        decoder.freeze_embedding()
    if spec.noun_count:
        decoder.add_subjects(spec.noun_count)
    if options.finetune:
        decoder = FineTuned(decoder, options.grid)
    decoder.build((None, *spec.feature_shape))
    set_training_dtype(decoder)
    return decoder


def load_decoder(run: Run) -> Decoder:
    """The run's trained decoder, with `start` and `step`."""
    with _refusing_edits(run):
        if run.course_decoder is None:
            if not run.probe and not gives_known_answers(run.options, new_decoder):
                raise _changed(run, "the shared layers no longer compute what they did in release 0.1.0")
            return _restored(new_decoder(run), run, run.weights)
        decoder = load_course_decoder(run, [course.load("decoder", course.decoder_folder())])
        if run.has_steps:
            return _restored(new_decoder(run), run, toolkit_weights(run.weights))
    return FullPassDecoder(decoder, run.vocab_size, run.window_size, run.feature_shape[-1])


def load_course_decoder(run: Run, modules: Sequence[ModuleType]) -> keras.layers.Layer:
    """A run of `assignment.py`, as the class of its name in the first of `modules` that has one."""
    assert run.course_decoder is not None
    decoder_class = find_class(run.course_decoder.name, modules)
    with _refusing_edits(run):
        decoder = decoder_class(**run.course_decoder.arguments)
        decoder(*map(tf.constant, probe_input(run)))  # which creates its weights
    return _restored(decoder, run, run.weights)


def toolkit_agrees(run: Run) -> bool:
    """Whether the toolkit's decoder of the same type computes just what the run's course decoder does."""
    try:
        _restored(new_decoder(run), run, toolkit_weights(run.weights))
    except Exception:  # it builds on transformer.py, which may have been rewritten
        return False
    return True


def _restored(decoder: keras.layers.Layer, run: Run, weights: Arrays) -> keras.layers.Layer:
    try:
        set_weights(decoder, weights)
    except WeightMismatchError as error:
        raise _changed(run, str(error)) from error
    if run.probe and not agree(probe(decoder, run), run.probe):
        raise _changed(run, "the same weights now give other logits")
    return decoder


@contextmanager
def _refusing_edits(run: Run) -> Iterator[None]:
    """The course's files are there to be edited, and edited code can raise anything."""
    try:
        yield
    except (CaptionerError, MemoryError, tf.errors.ResourceExhaustedError):
        raise
    except Exception as error:
        cause: BaseException = error
        while cause.__context__ and "Exception encountered when calling" in str(cause):
            cause = cause.__context__  # Keras wraps what a layer raises in a page of text
        raise _changed(run, f"building it raises {type(cause).__name__} ({cause})") from error


def _changed(run: Run, reason: str) -> CaptionerError:
    name = run.course_decoder.name if run.course_decoder else f"{run.options.type} decoder"
    files = "decoder.py, transformer.py or layers.py" if run.course_decoder else "transformer.py or layers.py"
    elsewhere = (
        " If its code lies in another folder, set CAPTIONER_COURSE to that." if run.course_decoder else ""
    )
    return CaptionerError(
        f"The code of this run's {name} has changed since it was saved: {reason}. "
        f"Undo the change to {files}, or train again.{elsewhere}"
    )
