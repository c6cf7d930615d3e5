"""Gradescope's two files: the autograder's archive, which the teacher uploads, and `results.json`.

Both follow https://gradescope-autograders.readthedocs.io/en/latest/specs/.
"""

import json
import stat
import tempfile
import zipfile
from pathlib import Path

from captioner.files import atomic_file
from captioner.teaching.autograder.results import Result
from captioner.teaching.autograder.scheme import Scheme
from captioner.teaching.grading import Environment
from captioner.teaching.handouts import autograder_files, copy_data

# uv brings the class's version of Python, whichever the base image has.
SETUP = """\
#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"
apt-get update
apt-get install -y python3-venv
python3 -m venv tools
tools/bin/pip install uv
tools/bin/uv venv --python {python} env
tools/bin/uv pip install --no-cache --compile-bytecode --python env -r requirements.txt
"""

# Gradescope copies this to /autograder, beside source/, submission/ and results/.
RUN = """\
#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")/source"
mkdir -p ../results
env/bin/python -m autograder ../submission ../results/results.json
"""

REQUIREMENTS = """\
tensorflow=={tensorflow}
keras=={keras}
numpy=={numpy}
matplotlib
pillow
tqdm
psutil
tomli; python_version < "3.11"
"""


def write_archive(path: Path, scheme: Scheme, data: Path, environment: Environment) -> None:
    """It holds the autograder and the data, and neither `captioner` nor its solution."""
    scripts = {"setup.sh": SETUP.format(python=environment.python), "run_autograder": RUN}
    texts = scripts | autograder_files(scheme)
    texts["requirements.txt"] = REQUIREMENTS.format(**environment._asdict())
    with tempfile.TemporaryDirectory() as folder:
        copy_data(data, Path(folder, "data.p"))
        with atomic_file(path) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in texts.items():
                member = zipfile.ZipInfo(name)
                member.create_system = 3  # Unix, so that the mode counts
                member.external_attr = (stat.S_IFREG | (0o755 if name in scripts else 0o644)) << 16
                archive.writestr(member, text)
            archive.write(Path(folder, "data.p"), "data.p", compresslevel=1)


def is_archive(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return {"run_autograder", "autograder/stand_ins.py"} <= set(archive.namelist())


def write_results(result: Result, path: Path) -> None:
    with atomic_file(path) as scratch:
        scratch.write_text(json.dumps(result.for_gradescope(), indent=1) + "\n", encoding="utf-8")


def is_results(path: Path) -> bool:
    try:
        return json.loads(path.read_bytes())["extra_data"]["grader"] == "captioner"
    except (ValueError, LookupError, TypeError):
        return False
