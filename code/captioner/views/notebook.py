"""The views as a notebook shows them, and the two checkpoints that it looks at."""

from collections.abc import Sequence
from pathlib import Path

from IPython.display import HTML, Image
from matplotlib.figure import Figure

from captioner.data.images import open_image
from captioner.errors import CaptionerError
from captioner.pipeline.assessment import Assessment
from captioner.pipeline.caption import Captioner
from captioner.pipeline.sources import check_fit
from captioner.storage.corpus import Corpus
from captioner.storage.run import Run, is_run
from captioner.views.cards import Card, encode_one, explained, render
from captioner.views.comparison import ResultTable
from captioner.views.figures import attention_between_words
from captioner.views.photos import SHOWN_SIDE, Album
from captioner.views.rendering import as_png


def checkpoint_for(usual: Path, corpus: Corpus, is_demo: bool) -> Path:
    """The `usual` folder if it holds a model of this very data, or is free and the data is real.

    Otherwise a stand-in under `runs/`, so that nothing is overwritten and no demo model takes that place.
    """
    stand_in = (
        usual.parent / "runs" / f"{'demo' if is_demo else 'data'}-{corpus.fingerprint[:8]}" / usual.name
    )
    if not is_run(usual):
        return stand_in if is_demo else usual
    run = Run.open(usual)
    try:
        check_fit(run, corpus)
        if run.origin and run.origin.fingerprint != corpus.fingerprint:
            raise CaptionerError(f"It was trained on other data, at {run.origin.path}.")
    except CaptionerError as error:
        print(f"{usual} is left alone, and {stand_in} stands in for it. {error}")
        return stand_in
    return usual


def gallery(runs: Sequence[Assessment], images: Sequence[int]) -> HTML:
    """Test images, with each run's caption and the references."""
    album, cards = Album(runs[0].split), []
    for index in images:
        photo = runs[0].split.photos[index]
        lists: dict[str, Sequence[str]] = {one.name: [one.evaluation.captions[index]] for one in runs}
        cards.append(Card(str(photo.id), album.photo(index), lists=lists | {"References": photo.captions}))
    return HTML(render("notebook.html", cards=cards, tables=()))


def captioned(path: Path, model: Captioner) -> HTML:
    """Any photo, with its caption."""
    inputs = encode_one(model, path)
    best = model.search(inputs, model.decode_options())[0][0]
    card = Card(path.name, open_image(path, SHOWN_SIDE), best.text, model.explain(inputs, best))
    return HTML(render("notebook.html", cards=[card], tables=()))


def attention(run: Assessment, image: int) -> Image | None:
    """The earlier words that a Transformer read for each word of its caption of a test image."""
    words = explained(run, image)
    if words and "word_attention" in words[0].extras:
        return picture(attention_between_words(words))
    print(f"The decoder of {run.name} has no masked AttentionMatrix of transformer.py to look into.")
    return None


def sheets(*tables: ResultTable) -> HTML:
    return HTML(render("notebook.html", cards=(), tables=tables))


def picture(figure: Figure) -> Image:
    return Image(as_png(figure))
