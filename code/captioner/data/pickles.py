"""Reading a pickle without running its code: only arrays and plain containers are admitted."""

import codecs
import collections
import pickle
from pathlib import Path
from typing import Any

import numpy as np
from numpy._core import multiarray, numeric

from captioner.errors import CaptionerError

ARRAY = object()  # stands in for numpy.ndarray, whose constructor can read any address as objects


def _empty_array(*_: object) -> np.ndarray:
    return np.empty(0)  # the pickle fills it in next


def _plain_dtype(name: str, *_: object) -> np.dtype:
    dtype = np.dtype(name, copy=True)
    if dtype.kind not in "biufSU":
        raise _RefusedError(f"an array of {dtype}")
    return dtype


def _bytes(text: str = "", _encoding: str = "latin1") -> bytes:
    return codecs.encode(text, "latin1")  # how protocols 0 to 2 write bytes


ADMITTED = {
    "numpy.ndarray": ARRAY,
    "numpy.dtype": _plain_dtype,
    "numpy._core.multiarray._reconstruct": _empty_array,
    "numpy._core.multiarray.scalar": multiarray.scalar,
    "numpy._core.numeric._frombuffer": numeric._frombuffer,  # type: ignore[attr-defined]
    "_codecs.encode": _bytes,
    "builtins.bytes": _bytes,
    "builtins.int": int,
    "builtins.set": set,
    "builtins.frozenset": frozenset,
    "collections.Counter": collections.Counter,
    "collections.OrderedDict": collections.OrderedDict,
    "collections.defaultdict": collections.defaultdict,
}


class _RefusedError(pickle.UnpicklingError):
    pass


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        today = module.replace("numpy.core.", "numpy._core.").replace("__builtin__", "builtins")
        if f"{today}.{name}" not in ADMITTED:
            raise _RefusedError(f"{module}.{name}")
        return ADMITTED[f"{today}.{name}"]


def read_plain_pickle(path: Path, remedy: str) -> object:
    try:
        with path.open("rb") as file:
            return _Unpickler(file).load()
    except OSError as error:
        raise CaptionerError(f"Cannot read {path}: {error.strerror}. {remedy}") from error
    except _RefusedError as error:
        raise CaptionerError(
            f"{path} was refused: it holds {error}, but only arrays and plain containers are safe. {remedy}"
        ) from error
    except Exception as error:  # damaged bytes can make the unpickler raise anything
        raise CaptionerError(f"{path} is cut off, damaged or not a pickle. {remedy}") from error
