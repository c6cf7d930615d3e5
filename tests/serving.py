"""The web app on a free port, as a real process or in a thread, and a client for it."""

import json
import re
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from werkzeug.serving import make_server

from captioner.views.web import create_app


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


class Site:
    """The app in a thread. It can be stopped, and started again at the same address with other models."""

    def __init__(self, **models):
        self.port = 0
        self.start(**models)
        self.address = f"http://127.0.0.1:{self.port}/"

    def start(self, **models):
        self._server = make_server("127.0.0.1", self.port, create_app(models), threaded=True)
        self.port = self._server.port
        self._thread = threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True)
        self._thread.start()

    def stop(self):
        self._server.shutdown()
        self._thread.join()


def post(port, image):
    """The status and the JSON answer for the bytes of `image`."""
    head = b'--edge\r\nContent-Disposition: form-data; name="image"; filename="photo"\r\n\r\n'
    with closing(HTTPConnection("127.0.0.1", port, timeout=600)) as connection:
        headers = {"Content-Type": "multipart/form-data; boundary=edge"}
        connection.request("POST", "/api/caption", head + image + b"\r\n--edge--\r\n", headers)
        response = connection.getresponse()
        return response.status, json.load(response)
