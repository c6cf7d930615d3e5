"""A real `captioner serve` process on a free port, and a client for it."""

import json
import re
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection


@contextmanager
def served(*runs):
    """Yields the process and its port."""
    models = [f"--model={run}" for run in runs]
    command = [sys.executable, "-m", "captioner", "serve", "--port=0", *models]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            ready = re.match(r"Ready at http://127\.0\.0\.1:(\d+)", process.stdout.readline())
            assert ready, "the server did not start on loopback"
            yield process, int(ready[1])
        finally:
            process.terminate()


def post(port, image):
    """The status and the JSON answer for the bytes of `image`."""
    head = b'--edge\r\nContent-Disposition: form-data; name="image"; filename="photo"\r\n\r\n'
    with closing(HTTPConnection("127.0.0.1", port, timeout=600)) as connection:
        headers = {"Content-Type": "multipart/form-data; boundary=edge"}
        connection.request("POST", "/api/caption", head + image + b"\r\n--edge--\r\n", headers)
        response = connection.getresponse()
        return response.status, json.load(response)
