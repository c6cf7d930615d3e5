"""A few demo scenes, passed through the real ResNet-50, and small runs trained on them."""

import pytest

import captioner
from captioner.cli import main
from captioner.data.demo import write_demo
from captioner.data.readers import read_dataset
from captioner.pipeline.prepare import prepare
from preprocessing import create_pickle

SMALL = dict(hidden_size=32, epochs=8, batch_size=20, lr=0.01)


@pytest.fixture(scope="session", autouse=True)
def own_cache(request, tmp_path_factory):
    """Never the user's. It lasts until `pytest --cache-clear`, since converting the encoders is slow."""
    cache = getattr(request.config, "cache", None)
    folder = cache.mkdir("captioner") if cache else tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAPTIONER_CACHE", str(folder))
        yield


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    return write_demo(tmp_path_factory.mktemp("scenes"), count=64)


@pytest.fixture(scope="session")
def store(scenes, tmp_path_factory):
    return prepare(read_dataset(scenes), tmp_path_factory.mktemp("store"), "resnet50").path


@pytest.fixture(scope="session")
def data_p(scenes, tmp_path_factory):
    path = tmp_path_factory.mktemp("course") / "data.p"
    create_pickle(scenes, path)
    return path


@pytest.fixture(scope="session")
def transformer_run(store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("transformer_run")
    captioner.train(store, folder, layers=1, heads=2, ff_size=64, **SMALL)
    return folder


@pytest.fixture(scope="session")
def rnn_run(store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rnn_run")
    captioner.train(store, folder, type="rnn", embed_size=32, image_size=32, **SMALL)
    return folder


@pytest.fixture
def command(capsys):
    """Runs `captioner` in this process, and gives its exit code, standard output and standard error."""

    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return code, *capsys.readouterr()

    return run
