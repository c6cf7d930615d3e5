"""The web app on waitress, with bounded memory and nothing written to disk."""

import ipaddress
import json
import logging
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from PIL import Image
from waitress.channel import HTTPChannel
from waitress.server import create_server
from waitress.task import ErrorTask

from captioner.console import notice
from captioner.errors import CaptionerError
from captioner.pipeline.assessment import run_names
from captioner.pipeline.caption import Captioner
from captioner.views.web import LOOPBACK_NAMES, MAX_UPLOAD, TOO_LARGE, create_app

WORKERS = 4
CONNECTIONS = 32  # each may hold an upload in memory; further clients wait in the system's queue
IDLE_SECONDS = 15
LINGER_SECONDS = 5


def serve(runs: Sequence[str], host: str, port: int) -> None:
    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        models = {name: Captioner.load(run) for name, run in run_names(runs).items()}
        for model in models.values():
            model.caption(Image.new("RGB", (64, 64)))  # so that the first request is as quick as the rest
        private = ipaddress.ip_address(address).is_loopback
        server: Any = create_server(
            create_app(models, (*LOOPBACK_NAMES, host, address) if private else None),
            sockets=[listener],
            threads=WORKERS,
            connection_limit=CONNECTIONS,
            channel_timeout=IDLE_SECONDS,
            cleanup_interval=1,
            max_request_body_size=MAX_UPLOAD,
            inbuf_overflow=2 * MAX_UPLOAD,  # waitress moves what exceeds these two to a temporary file
            outbuf_overflow=2 * MAX_UPLOAD,
            recv_bytes=2**18,
        )
        server.channel_class = Channel
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # waiting requests are expected
        if not private:
            notice("Anyone who can reach this machine can use the server: it has no password.")
        shown = f"[{address}]" if ":" in address else address
        print(f"Ready at http://{shown}:{port} (Ctrl-C stops it)", flush=True)
        server.run()


class Refusal(ErrorTask):
    """What waitress refuses by itself, such as an oversized upload, also gets a reason in JSON."""

    def execute(self) -> None:
        error = self.request.error
        body = json.dumps({"error": TOO_LARGE if error.code == 413 else error.body}).encode()
        self.status, self.content_length = f"{error.code} {error.reason}", len(body)
        self.response_headers.append(("Content-Type", "application/json"))
        self.set_close_on_finish()
        self.channel.refused = True
        self.write(body)


class Channel(HTTPChannel):
    """Closing on a client that is still sending would reset the connection before it reads the reason."""

    error_task_class = Refusal
    refused = False

    def handle_close(self) -> None:
        if self.refused and self.socket:
            threading.Thread(target=_discard_the_rest, args=[self.socket.dup()], daemon=True).start()
        super().handle_close()


def _discard_the_rest(connection: socket.socket) -> None:
    deadline = time.monotonic() + LINGER_SECONDS
    with connection, suppress(OSError):
        connection.settimeout(LINGER_SECONDS)
        connection.shutdown(socket.SHUT_WR)
        while connection.recv(2**16) and time.monotonic() < deadline:
            pass


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise CaptionerError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --port or --host."
        ) from error
