"""Finding out that there is no usable GPU, without paying for TensorFlow each time."""

import sys
from types import SimpleNamespace

import pytest

from captioner.runtime import gpu

BACKEND = "captioner.runtime.backend"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sets up a driver, and TensorFlow's answer. With None for that, importing TensorFlow fails."""
    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path))

    def set_up(status, gpus, tensorflow):
        def count(pointer):
            pointer.contents.value = gpus

        driver = SimpleNamespace(cuInit=lambda _: status, cuDeviceGetCount=count, cuDriverGetVersion=id)
        monkeypatch.setattr(gpu.ctypes, "CDLL", lambda name: driver)
        monkeypatch.setitem(
            sys.modules, BACKEND, None if tensorflow is None else SimpleNamespace(HAS_GPU=tensorflow)
        )

    return set_up


@pytest.mark.parametrize(("status", "gpus"), [(100, 1), (0, 0)])
def test_a_driver_without_a_gpu_never_asks_tensorflow(machine, status, gpus):
    machine(status, gpus, tensorflow=None)
    assert not gpu.has_usable_gpu()


def test_tensorflow_s_refusal_is_remembered_until_the_setup_changes(machine, monkeypatch):
    for answer in False, None:
        machine(0, 1, tensorflow=answer)
        assert not gpu.has_usable_gpu()
    machine(0, 1, tensorflow=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", "/where/cudnn/now/is")
    assert gpu.has_usable_gpu()
