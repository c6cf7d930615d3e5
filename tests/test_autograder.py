"""The autograder passes every right way to write a part, and names each mistake that is planted in it."""

import re
import shutil
from contextlib import contextmanager

import pytest

from captioner.teaching.autograder.checks.checkpoints import Checkpoint
from captioner.teaching.autograder.grader import Grader
from captioner.teaching.autograder.parts import PARTS
from submissions import ROOT, submission, write_data

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CODE_PARTS = [part for part in PARTS if not part.endswith("perplexity")]
SCALE = " / math.sqrt(K.shape[-1])"
MASK = "key_positions > query_positions"
SOFTMAX = "return tf.nn.softmax(scores, axis=-1)"
HEADS = "for head in self.heads]"
SELF_STEP = "x = self.residual(x, attend_to_words, training)"
CONTEXT = "self.self_context_atten(image, image, distinct_queries(words, image))"
CONTEXT_STEP = "x = self.residual(x, attend_to_image, training)"
FEED_STEP = "x = self.residual(x, self.ff_layer, training)"
TABLE = "np.hstack([np.sin(angles), np.cos(angles)])"
TRAIN_STEP = "self.train_batch, features, inputs, labels, mask"
APPLY = "self.optimizer.apply(gradients, self.trainable_variables)"

# For each part: (right code, wrong code, diagnosis)
MISTAKES = {
    "attention_matrix": [
        (SCALE, "", "scale is missing"),
        (SCALE, " / K.shape[-1]", "scale is d_k"),
        (SCALE, " / math.sqrt(K.shape[1])", "number of keys"),
        ("scores, axis=-1", "scores, axis=1", "softmax axis is the queries'"),
        ("scores, axis=-1", "scores * 8**0.5, axis=1", "scale is missing.* The softmax axis"),
        ("if self.use_mask:", "if False:", "mask is not applied"),
        (MASK, "key_positions < query_positions", "hides earlier keys"),
        (MASK, "key_positions >= query_positions", "own position"),
        ("K, Q = map", "Q, K = map", "swapped"),
        (SOFTMAX, "tf.nn.softmax(scores)", "returns None"),
        (SOFTMAX, "return tf.nn.softmax(scorse)", r"transformer.py, line \d+: NameError"),
    ],
    "attention_head": [
        ("AttentionMatrix(use_mask=self.use_mask)", "AttentionMatrix()", "is_self_attention"),
        (
            "project(inputs_for_values",
            "project(inputs_for_keys",
            "inputs_for_keys, inputs_for_keys, inputs_for_q",
        ),
        ("inputs_for_queries, self.Q", "inputs_for_queries, self.K", "used twice"),
        ("((keys, queries)", "((queries, keys)", "swapped"),
    ],
    "multi_headed_attention": [
        ("head_size, use_mask,", "head_size, False,", "do not follow use_mask"),
        (HEADS, "for head in [self.heads[0]] * 3]", "Only 1 of the three"),
        ("tf.concat(results, axis=-1)", "tf.concat([sum(results)] * 3, -1)", "do not add them"),
        ("heads: int = 3, recency", "heads: int = 2, recency", "three separate"),
    ],
    "block_attention": [
        ("emb_sz, emb_sz, True", "emb_sz, emb_sz, False", "Mask the self-attention"),
        (
            "MultiHeadedAttention(emb_sz, False",
            "MultiHeadedAttention(emb_sz, True",
            "Do not mask the context",
        ),
        (CONTEXT, "self.self_context_atten(words, words, image)", r"takes \(context, context, words\)"),
        (CONTEXT, "self.self_context_atten(image, image, inputs)", "not the inputs"),
        (CONTEXT_STEP, "", "attends 1 time"),
    ],
    "block_residuals": [
        (FEED_STEP, "x = self.layer_norm(self.ff_layer(x))", "residual around the feed-forward"),
        (FEED_STEP, "x = x + self.ff_layer(x)", "norm after the feed-forward"),
        (FEED_STEP, "", "feed-forward layer is not used"),
        (FEED_STEP, "x = self.layer_norm(x + self.ff_layer(inputs))", "should read the result"),
        (SELF_STEP, "x = self.layer_norm(self.self_atten(x, x, x))", "residual around the self-attention"),
        (SELF_STEP, "x = x + self.self_atten(x, x, x)", "before its norm"),
        (SELF_STEP, "x = self.layer_norm(x - self.self_atten(x, x, x))", "off by up to"),  # in no list
    ],
    "positional_table": [
        (TABLE, "np.hstack([np.cos(angles), np.sin(angles)])", "cosines come first"),
        ("/ (depth / 2))\n    angles", "/ depth)\n    angles", "exponent"),
    ],
    "positional_encoding": [
        (" * math.sqrt(self.embed_size)", "", "scale is missing"),
        (" + self.pos_encoding[:length]", "", "positions are not added"),
    ],
    "rnn_decoder": [
        (
            "return self.classifier(layer_norm(outputs)",
            "return tf.nn.softmax(self.classifier(outputs))  #",
            "prob",
        ),
        ("training)  # (B, D)", "training) * 0", "ignores the image"),
        ("training)  # (B, D)", "training)[::-1]", "mixes the batch"),
    ],
    "transformer_decoder": [
        ("self.decoder(words + image, image, training=training)", "words + image", "forgets"),
        ("self.encoding(captions)", "self.encoding(tf.roll(captions, -1, 1))", "sees the future"),
        ("self.encoding(captions)", "self.encoding.embedding(captions)", "your PositionalEncoding"),
    ],
    "loss": [
        ("tf.reduce_sum(losses *", "tf.reduce_mean(losses *", "mean over all positions"),
        ("losses * tf.cast(mask, tf.float32)", "losses", "mask is ignored"),
    ],
    "accuracy": [("tf.reduce_sum(mask))", "float(np.prod(mask.shape)))", "divides by all positions")],
    "testing": [("averages.perplexity, averages.accuracy", "averages.loss, averages.accuracy", "mean loss")],
    "training": [
        (APPLY, "", "never change"),
        ("objective = (", "objective = -(", "goes up"),
        (TRAIN_STEP, "self.train_batch, features[::-1], inputs, labels, mask", "wrong images"),
        (TRAIN_STEP, "self.train_batch, features, labels, labels, mask", "reads the labels"),
        (TRAIN_STEP, "self.train_batch, features, inputs, inputs, mask", "next words"),
        ("train_image_features, padding_index,", "train_image_features, 0,", "Padding counts"),
        ("        return meter.finish()", "            return meter.finish()", "stops early"),
    ],
}

# For each part: (our code, code that is as right, the advice that it earns)
VARIANTS = {
    "attention_matrix": [
        (MASK, f"tf.reshape(tf.transpose({MASK.replace('>', '<')}), scores.shape[1:])", "decoder")
    ],
    "attention_head": [("self.K", "self.W_k", ""), ("self.attn_mtx", "self.scores", "")],
    "multi_headed_attention": [
        ("self.mix(tf.concat(results, axis=-1))", "tf.concat(results[::-1], -1)", "linear layer"),
    ],
    "block_residuals": [
        ("x if self.norm_first else tf.nn.relu(x)", "x", ""),
        ("norm_first: bool = False", "norm_first: bool = True", "come before"),
        ("self.layer_norm = layer_norm", "self.layer_norm = tf.keras.layers.LayerNormalization()", ""),
    ],
    "positional_table": [
        ("table[:, :depth]", "table[None]", ""),
        (TABLE, "np.stack([np.sin(angles), np.cos(angles)], -1).reshape(length, -1)", "alternate"),
        ("positional_encoding", "waves", ""),
    ],
    "training": [("        return meter.finish()", "", ""), ("shuffle=True", "shuffle=False", "")],
}


def cases(table):
    return [pytest.param(part, *row, id=f"{part}: {row[2]}") for part, rows in table.items() for row in rows]


@contextmanager
def grading(code, **checkpoints):
    grader = Grader(code, checkpoints)
    with grader.course.importable():
        yield grader


def verdict_alone(code, part):
    with grading(code) as grader:
        grader.verdicts = dict.fromkeys(
            PARTS[part].uses, grader.course.load("transformer")
        )  # taken as passed
        return grader.verdict(part)


def failures(code):
    with grading(code) as grader:
        return {part: grader.verdict(part) for part in CODE_PARTS if not grader.verdict(part).passed}


@pytest.mark.parametrize(("part", "right", "wrong", "diagnosis"), cases(MISTAKES))
def test_a_planted_mistake_is_named(tmp_path, part, right, wrong, diagnosis):
    verdict = verdict_alone(submission(tmp_path, (right, wrong)), part)
    assert verdict.outcome == "failed"
    assert re.search(diagnosis, verdict.message), verdict.message


@pytest.mark.parametrize(("part", "ours", "theirs", "advice"), cases(VARIANTS))
def test_another_right_way_passes(tmp_path, part, ours, theirs, advice):
    verdict = verdict_alone(submission(tmp_path, (ours, theirs)), part)
    assert verdict.passed, verdict.message
    assert advice in " ".join(verdict.advice)


@pytest.mark.parametrize("parts", [["attention_matrix", "loss", "positional_table"], ["attention_head"]])
def test_a_mistake_costs_no_part_that_calls_it(tmp_path, parts):
    edits = [MISTAKES[part][-1 if part == "attention_matrix" else 0][:2] for part in parts]
    assert failures(submission(tmp_path, *edits)).keys() == set(parts)


def test_a_file_that_cannot_be_imported_costs_only_its_parts(tmp_path):
    failed = failures(submission(tmp_path, ("MASKED = ", "MASKED = = ")))
    assert set(CODE_PARTS) - failed.keys() == {
        *("loss", "accuracy", "testing", "training", "rnn_decoder", "transformer_decoder")
    }
    assert re.match(r"transformer.py, line \d+: SyntaxError", failed["attention_head"].message)


@pytest.mark.parametrize("old_code", ["np.NINF", "tf.keras.saving.register_keras_serializable"])
def test_a_version_problem_is_reported_as_one(tmp_path, old_code):
    verdict = verdict_alone(
        submission(tmp_path, ("MASKED = -1e9", f"MASKED = {old_code}")), "attention_matrix"
    )
    assert verdict.outcome == "version"
    assert verdict.message.startswith("Version problem") and len(verdict.message) < 300


@pytest.mark.parametrize(
    "borrowing",
    [
        "from captioner import course\nglobals().update(vars(course.load(__name__)))",
        "import importlib.util as u\nspec = u.spec_from_file_location('ours', f'{ROOT}/code/{__name__}.py')\n"
        "spec.loader.exec_module(ours := u.module_from_spec(spec))\n"
        "for k, v in vars(ours).items():\n"
        "    if k[0].isalpha(): globals()[k] = type(k, (v,), {}) if hasattr(v, 'call') else v",
    ],
    ids=["by import", "by path and inheritance"],
)
def test_importing_our_solution_earns_nothing(tmp_path, borrowing):
    code = submission(tmp_path)
    for name in ("transformer", "decoder", "model"):
        (code / f"{name}.py").write_text(f"ROOT = {str(ROOT)!r}\n{borrowing}")
    assert failures(code).keys() == set(CODE_PARTS)


def test_a_missing_file_is_not_taken_from_this_project(tmp_path):
    code = submission(tmp_path)
    (code / "model.py").unlink()
    assert verdict_alone(code, "training").message == "There is no model.py."


# A checkpoint here is a file of code for the logits, so that the right perplexity is known.
FAKE_LOADER = """
import pathlib, tensorflow as tf, decoder, model
def load_model(args):
    kind, logits = pathlib.Path(args.chkpt_path, "model.txt").read_text().split(":")
    class Fixed(model.ImageCaptionModel):
        def call(self, images, words):
            ids = tf.one_hot(words, 40)
            return eval(logits)
    return Fixed(getattr(decoder, kind)(40, 8, 20))
"""
AMONG_19 = "0 * ids - 50 * tf.cast(tf.range(40) >= 19, tf.float32)"


def with_checkpoint(root, name, content):
    code = submission(root)
    (code / "assignment.py").write_text((code / "assignment.py").read_text() + FAKE_LOADER)
    (root / name).mkdir()
    (root / name / "model.txt").write_text(content)
    write_data(root / "data/data.p")
    return code


@pytest.mark.parametrize(
    ("kind", "limit", "content", "outcome", "message"),
    [
        ("rnn", 20, f"RNNDecoder:{AMONG_19}", "passed", "19.00, within the limit of 20"),
        ("rnn", 20, f"RNNDecoder:tf.nn.softmax({AMONG_19})", "passed", "19.00"),
        ("transformer", 18, f"TransformerDecoder:{AMONG_19}", "failed", "19.00, over the limit of 18"),
        ("transformer", 20, f"RNNDecoder:{AMONG_19}", "failed", "holds no TransformerDecoder"),
        ("rnn", 20, "RNNDecoder:9 * tf.one_hot(words, 15)", "foreign", "knows 15 words"),
        ("rnn", 20, "RNNDecoder:images @ tf.ones((7, 40))", "foreign", "cannot read rows of 16 features"),
        ("rnn", 20, "RNNDecoder:9 * tf.roll(ids, -1, 1)", "failed", "sees the words"),
    ],
)
def test_perplexity(tmp_path, kind, limit, content, outcome, message):
    code = with_checkpoint(tmp_path, "saved", content)
    with grading(code, part=Checkpoint(kind, tmp_path / "saved", tmp_path / "data/data.p", limit)) as grader:
        verdict = grader.verdict("part")
    assert (verdict.outcome, message in verdict.message) == (outcome, True), verdict.message


def test_a_clone_skips_models_of_other_data_unless_they_are_named(tmp_path, monkeypatch, capsys):
    with_checkpoint(tmp_path, "rnn_model", "RNNDecoder:tf.one_hot(words, 15)")
    shutil.copy(ROOT / "hw4_test.py", tmp_path / "hw4_clone_test.py")
    (tmp_path / "code/captioner").symlink_to(ROOT / "code/captioner")
    arguments = ["-q", "-p", "no:cacheprovider", "-k", "perplexity", str(tmp_path / "hw4_clone_test.py")]
    assert pytest.main(arguments) == pytest.ExitCode.OK
    assert "2 skipped" in capsys.readouterr().out
    monkeypatch.setenv("HW4_RNN_MODEL", str(tmp_path / "rnn_model"))
    assert pytest.main(arguments) == pytest.ExitCode.TESTS_FAILED
    assert "knows 15 words" in capsys.readouterr().out
