"""The course's files, as the toolkit imports them.

They import one another by bare names, as in `from layers import Linear`, so that they run on their own.
The toolkit cannot import them that way: a wheel must not install a module called `model`, and a user's own
`model.py` must not be mistaken for ours. So `load` runs each file under a private name, and points its bare
imports at the files beside it.
"""

import builtins
import importlib.util
import os
import sys
import threading
import zlib
from pathlib import Path
from types import ModuleType
from typing import Any

_HERE = Path(__file__).resolve().parent
IS_CHECKOUT = not (_HERE / "files").is_dir()  # a wheel carries a copy of the files there
FOLDER = _HERE.parents[1] if IS_CHECKOUT else _HERE / "files"

_loading = threading.RLock()


def decoder_folder() -> Path:
    """Where to find the `decoder.py` of the runs that `assignment.py` saved."""
    return Path(os.environ.get("CAPTIONER_COURSE") or FOLDER).resolve()


def load(name: str, folder: Path = FOLDER) -> ModuleType:
    """The module in `folder` that the course calls `name`."""
    private_name = f"captioner_course_{zlib.crc32(os.fsencode(folder)):08x}_{name}"

    def import_from_folder(wanted: str, *arguments: Any, **keywords: Any) -> ModuleType:
        if (folder / f"{wanted}.py").is_file():
            return load(wanted, folder)
        if wanted in ("keras", "tensorflow"):
            importlib.import_module("captioner.runtime.backend")  # which starts them quietly
        return builtins.__import__(wanted, *arguments, **keywords)

    with _loading:
        if private_name not in sys.modules:
            spec = importlib.util.spec_from_file_location(private_name, folder / f"{name}.py")
            assert spec and spec.loader
            module = sys.modules[private_name] = importlib.util.module_from_spec(spec)
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": import_from_folder}
            try:
                spec.loader.exec_module(module)
            except BaseException:
                del sys.modules[private_name]
                raise
        return sys.modules[private_name]
