"""The web app's API, through Flask's test client and through the real server."""

import io
import mimetypes
import re
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image

from captioner import Captioner
from captioner.options.decoding import USED_BY
from captioner.views.web import METHODS, create_app
from serving import post, served

needs_proc = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads memory from /proc")


@pytest.fixture(scope="module")
def models(transformer_run, rnn_run):
    return {"first": Captioner.load(transformer_run), "<b>second": Captioner.load(rnn_run)}


@pytest.fixture(scope="module")
def client(models):
    return create_app(models).test_client()


@pytest.fixture(scope="module")
def photos(scenes):
    return [path.read_bytes() for path in sorted(scenes.glob("Images/*"))[:8]]


@pytest.fixture(scope="module")
def server(transformer_run):
    """With its graphs in the cache. A server that has to convert them holds TensorFlow too."""
    Captioner.load(transformer_run).caption(Image.new("RGB", (8, 8)))
    with served(transformer_run) as running:
        yield running


def form(image, name="photo.jpg", **given):
    return {"image": (io.BytesIO(image), name), **given}


def gigabytes(process, field):
    return (
        int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024 / 1e9
    )


def test_the_api_gives_the_librarys_caption(client, models, photos):
    answer = client.post("/api/caption", data=form(photos[0]))
    assert answer.json == {"caption": models["first"].caption(photos[0])}
    answer = client.post("/api/caption", data=form(photos[0], model="<b>second", temperature="2", seed="3"))
    assert answer.json == {"caption": models["<b>second"].caption(photos[0], temperature=2.0, seed=3)}
    assert client.get("/health").json == {"status": "ok", "models": list(models)}


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"model": "third"}, "no model 'third'"),
        ({"decode": "best"}, "'decode' must be one of"),
        ({"temperature": "warm"}, "takes a number"),
        ({"temperature": "nan"}, "'temperature' must be at least"),
    ],
)
def test_a_bad_choice_is_named(client, photos, given, reason):
    answer = client.post("/api/caption", data=form(photos[0], **given))
    assert answer.status_code == 400
    assert reason in answer.json["error"]


def test_a_bad_upload_is_named(client, photos):
    uploads = {"field 'image'": {}, "empty": form(b""), "not one of JPEG": form(b"plain text")}
    for reason, data in (uploads | {"cannot be read": form(photos[0][:2000])}).items():
        answer = client.post("/api/caption", data=data)
        assert answer.status_code == 400
        assert reason in answer.json["error"]


@pytest.mark.parametrize("decode", ["consensus", "greedy", "sample"])
def test_a_card_has_alternatives_and_a_shade_for_each_word(client, models, photos, decode):
    card = client.post("/card", data=form(photos[0], decode=decode)).json
    assert card["caption"] == models["first"].caption(photos[0], decode=decode)
    assert "".join(piece["text"] for piece in card["pieces"]) == card["caption"]
    assert [piece["text"] for piece in card["pieces"] if piece["shade"]] == card["caption"][:-1].split()
    assert 1 <= len(card["alternatives"]) <= 3
    assert 0 <= card["confidence"] <= 1


def test_a_method_ignores_the_fields_that_it_does_not_use(client, models, photos):
    answer = client.post("/api/caption", data=form(photos[0], decode="beam", temperature="2", seed="3"))
    assert answer.json == {"caption": models["first"].caption(photos[0], decode="beam")}


def test_every_decoding_method_is_explained():
    assert METHODS.keys() == USED_BY.keys()


def test_scripts_and_styles_keep_their_types_whatever_the_system_says(client, monkeypatch):
    monkeypatch.setattr(mimetypes, "guess_type", lambda *_, **__: ("text/plain", None))
    assert client.get("/static/app.js").mimetype == "text/javascript"
    assert client.get("/static/app.css").mimetype == "text/css"


@pytest.mark.parametrize("rows", [{}, ["a.jpg"], [{"image": "a.jpg", "caption": 1, "confidence": None}]])
def test_a_bad_export_is_named(client, rows):
    answer = client.post("/export/csv", json=rows)
    assert (answer.status_code, "JSON list" in answer.json["error"]) == (400, True)


def test_other_sites_are_kept_out(client):
    assert client.get("/", headers={"Origin": "http://localhost"}).status_code == 200
    assert client.get("/", headers={"Host": "[::1]:8000"}).status_code == 200
    for headers in ({"Host": "other.test"}, {"Origin": "http://other.test"}, {"Origin": "null"}):
        assert client.get("/", headers=headers).status_code == 403
    page = client.get("/")
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]
    assert "<b>second" not in page.text


def test_a_large_upload_stays_off_the_disk(client, photos, monkeypatch):
    head = b'--e\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
    body = head + photos[0] + bytes(2**21) + b"\r\n--e--\r\n"
    monkeypatch.setattr(tempfile, "tempdir", "/no/such/folder")
    assert client.post("/api/caption", data=body, content_type="multipart/form-data; boundary=e").json[
        "caption"
    ]


def test_the_server_refuses_an_oversized_upload_and_goes_on(server, models, photos):
    status, answer = post(server[1], bytes(65 * 2**20))
    assert status == 413 and "64 MB" in answer["error"]
    with ThreadPoolExecutor(8) as clients:
        answers = list(clients.map(lambda photo: post(server[1], photo), photos))
    assert answers == [(200, {"caption": models["first"].caption(photo)}) for photo in photos]


def test_a_port_in_use_is_named(command, transformer_run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code, _, errors = command("serve", "--model", transformer_run, "--port", taken.getsockname()[1])
    assert code == 1 and "another --port" in errors


@pytest.mark.slow
@needs_proc
def test_sixteen_clients_get_the_answers_of_one_in_flat_memory(server, photos):
    process, port = server
    alone = [post(port, photo) for photo in photos]
    with ThreadPoolExecutor(16) as clients:
        answers = list(clients.map(lambda photo: post(port, photo), photos * 13))
        warm = gigabytes(process, "VmRSS")
        answers += clients.map(lambda photo: post(port, photo), photos * 50)
    assert answers == alone * 63 and {status for status, _ in alone} == {200}
    assert gigabytes(process, "VmRSS") < warm + 0.05


@pytest.mark.slow
@needs_proc
def test_sixteen_huge_pngs_stay_under_four_gigabytes(server):
    process, port = server
    file = io.BytesIO()
    Image.new("RGB", (16_000, 15_000), "red").save(file, "png", compress_level=1)
    with ThreadPoolExecutor(16) as clients:
        answers = list(clients.map(lambda image: post(port, image), [file.getvalue().ljust(63 * 2**20)] * 16))
    assert {status for status, _ in answers} == {200}
    print(f"Peak memory: {gigabytes(process, 'VmHWM'):.2f} GB")
    assert gigabytes(process, "VmHWM") < 4
