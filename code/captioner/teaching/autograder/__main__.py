"""What Gradescope runs: `python -m autograder SUBMISSION RESULTS.json`, in the unpacked archive."""

import json
import sys
from pathlib import Path

from .runner import SubmissionRunner
from .scheme import read_scheme

submission, results = map(Path, sys.argv[1:])
runner = SubmissionRunner(read_scheme(), Path("data.p"))
result = runner.grade(submission.name, submission)
results.write_text(json.dumps(result.for_gradescope(), indent=1), encoding="utf-8")
