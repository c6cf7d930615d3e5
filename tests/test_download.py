"""`captioner download`, against a server on loopback."""

import io
import random
import shutil
import ssl
import subprocess
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import certifi
import pytest

from captioner.cli import main
from captioner.data.readers import read_dataset

PHOTO = random.Random(0).randbytes(50_000)
PHOTOS = "Flickr8k_Dataset.zip"


def archive(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as zipped:
        for name, data in files.items():
            zipped.writestr(name, data)
    return content.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name, wanted = self.path.lstrip("/"), self.headers.get("Range")
        self.server.requests.append((name, wanted))
        if name not in self.server.files:
            return self.send_error(404)
        start = int(wanted.removeprefix("bytes=").rstrip("-")) if wanted and self.server.resumes else 0
        body = self.server.files[name][start:]
        if not body:
            return self.send_error(416)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body[: self.server.cut])

    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {
            "Flickr8k_text.zip": archive({"Flickr8k.token.txt": "a.jpg#0\tA dog .", "readme.txt": "Theirs"}),
            PHOTOS: archive({"Flicker8k_Dataset/a.jpg": PHOTO, "__MACOSX/._a.jpg": ""}),
        }
        server.requests, server.cut, server.resumes = [], None, True
        url = f"http://127.0.0.1:{server.server_port}"
        server.download = lambda: main(["download", "flickr8k", str(tmp_path / "data"), "--url", url])
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def assert_complete(folder):
    (photo,) = read_dataset(folder)
    assert photo.path.read_bytes() == PHOTO and photo.captions == ("A dog .",)
    assert not (folder / ".download").exists() and not (folder / "__MACOSX").exists()


def test_downloads_once_and_keeps_the_users_files(server, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/readme.txt").write_text("Mine")
    assert server.download() == server.download() == 0
    assert len(server.requests) == 2
    assert (tmp_path / "data/readme.txt").read_text() == "Mine"
    assert_complete(tmp_path / "data")


@pytest.mark.parametrize("resumes", [True, False])
def test_a_broken_connection_resumes(server, tmp_path, capsys, resumes):
    server.cut, server.resumes = 20_000, resumes
    assert server.download() == 1
    assert "again to resume" in capsys.readouterr().err
    assert not (tmp_path / "data/Flickr8k.token.txt").exists()
    server.cut = None
    assert server.download() == 0
    assert server.requests[2:] == [(PHOTOS, "bytes=20000-")]
    assert_complete(tmp_path / "data")


def test_a_part_that_is_already_whole(server, tmp_path):
    (tmp_path / "data/.download").mkdir(parents=True)
    (tmp_path / "data/.download/Flickr8k_Dataset.part").write_bytes(server.files[PHOTOS])
    assert server.download() == 0
    assert_complete(tmp_path / "data")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda good: good.replace(PHOTO[:9], bytes(9)), "CRC"),
        (lambda good: b"<html>Sign in</html>", "not a zip"),
        (lambda good: archive({"other.txt": ""}), "lacks Flicker8k_Dataset"),
        (lambda good: archive({"Flicker8k_Dataset/../../../../out.txt": ""}), "outside the folder"),
    ],
)
def test_a_bad_archive_is_refused_and_fetched_anew(server, tmp_path, capsys, spoil, message):
    good = server.files[PHOTOS]
    server.files[PHOTOS] = spoil(good)
    assert server.download() == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.rglob("out.txt")) and not list(tmp_path.glob("data/Flick*"))
    server.files[PHOTOS] = good
    assert server.download() == 0
    assert_complete(tmp_path / "data")


def test_a_missing_archive(server, capsys):
    server.files.clear()
    assert server.download() == 1
    assert "answered 404" in capsys.readouterr().err


@pytest.mark.skipif(not shutil.which("openssl"), reason="there is no openssl to make a certificate")
def test_a_python_without_certificates_uses_certifis(server, tmp_path, monkeypatch, capsys):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    url = f"https://127.0.0.1:{server.server_port}"
    download = ["download", "flickr8k", str(tmp_path / "data"), "--url", url]

    assert main(download) == 1
    errors = capsys.readouterr().err
    assert "SSL_CERT_FILE" in errors and "again" not in errors
    monkeypatch.setattr(certifi, "where", lambda: str(certificate))
    assert main(download) == 0
    assert_complete(tmp_path / "data")
