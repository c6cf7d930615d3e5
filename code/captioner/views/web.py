"""The web app: one page, and the API behind it."""

import io
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import IO, Any
from urllib.parse import urlsplit

from flask import Flask, Request, Response, abort, jsonify, request, send_from_directory
from werkzeug.exceptions import HTTPException

from captioner.data.export import Row, csv_file, sidecar_zip
from captioner.data.folders import LITTER
from captioner.data.images import IMAGE_SUFFIXES, open_image
from captioner.errors import CaptionerError
from captioner.options.decoding import USED_BY, DecodeOptions
from captioner.pipeline.caption import Caption, Captioner, Inputs
from captioner.views.cards import STATIC, Card, encode_one, render
from captioner.views.photos import data_url

MAX_UPLOAD = 64 * 2**20
TOO_LARGE = "The upload is over 64 MB. Send a smaller image."
REASONS = {413: TOO_LARGE, 500: "The server failed at this. The terminal where it runs shows why."}
SHOWN_SIDE = 720
ALTERNATIVES = 3
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
METHODS = {  # each decoding method's name on the page, and its line of explanation
    "consensus": ("Consensus", "Picks the caption that agrees best with many drafts."),
    "beam": ("Beam", "Compares a few beginnings and keeps the likeliest."),
    "greedy": ("Greedy", "Takes the likeliest word at each step. The quickest."),
    "sample": ("Sample", "Draws words at random. Higher temperatures vary more."),
    "minds-eye": ("Mind's eye", "Draws 100 captions of one length and keeps the best."),
}
RULES = dict(  # what the page's scripts need to know
    limit=MAX_UPLOAD,
    tooLarge=TOO_LARGE,
    suffixes=sorted(IMAGE_SUFFIXES),
    litter=LITTER,
    withTemperature=[method for method, used in USED_BY.items() if "temperature" in used],
)
# Python would ask Windows's registry, which may call a script plain text. Browsers refuse to run that.
STATIC_TYPES = {".js": "text/javascript", ".css": "text/css"}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class RequestInMemory(Request):
    def _get_file_stream(self, *_: Any, **__: Any) -> IO[bytes]:
        return io.BytesIO()  # in place of a temporary file


def create_app(models: Mapping[str, Captioner], hosts: tuple[str, ...] | None = LOOPBACK_NAMES) -> Flask:
    """The first model is the default. The app answers under the names in `hosts`, or under any if None."""
    app = Flask(__name__, static_folder=None)
    app.request_class, app.config["MAX_CONTENT_LENGTH"] = RequestInMemory, MAX_UPLOAD

    @app.before_request
    def refuse_other_sites() -> None:
        """A foreign page shows in Origin or, if its name has been pointed at this machine, in Host."""
        if hosts and urlsplit(request.host_url).hostname not in hosts:
            abort(403, "This server answers only as localhost. Start it with --host to change that.")
        if request.origin and request.origin.partition("://")[2] != request.host:
            abort(403, "Pages of other sites may not use this server.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> tuple[Response, int]:
        status = error.code or 500
        return jsonify(error=REASONS.get(status, error.description)), status

    @app.errorhandler(CaptionerError)
    def mistaken(error: CaptionerError) -> tuple[Response, int]:
        return jsonify(error=str(error)), 400

    @app.get("/")
    def page() -> str:
        return render("app.html", models=models, methods=METHODS, usual=DecodeOptions.decode, rules=RULES)

    @app.get("/static/<name>")
    def static_file(name: str) -> Response:
        return send_from_directory(STATIC, name, mimetype=STATIC_TYPES.get(PurePath(name).suffix))

    @app.get("/health")
    @app.get("/api/health")
    def health() -> Response:
        return jsonify(status="ok", models=list(models))

    @app.post("/api/caption")
    def caption() -> Response:
        model, options = _choices(models)
        return jsonify(caption=model.search(encode_one(model, _upload()), options)[0][0].text)

    @app.post("/card")
    def card() -> Response:
        return jsonify(_card(*_choices(models), _upload()))

    @app.post("/export/csv")
    def export_csv() -> Response:
        return Response(csv_file(_rows()), mimetype="text/csv")

    @app.post("/export/<any(txt, xmp):kind>")
    def export_sidecars(kind: str) -> Response:
        return Response(sidecar_zip(_rows(), kind), mimetype="application/zip")

    return app


def _card(model: Captioner, options: DecodeOptions, image: bytes) -> dict[str, Any]:
    """All that the page shows of one photo."""
    inputs = encode_one(model, image)
    best, *others = model.search(inputs, options)[0]
    texts = dict.fromkeys(other.text for other in others or _further(model, inputs, options))
    photo = open_image(image, SHOWN_SIDE)
    pieces = Card("", photo, best.text, model.explain(inputs, best)).pieces()
    return dict(
        photo=dict(url=data_url(photo, "jpeg"), width=photo.width, height=photo.height),
        caption=best.text,
        confidence=best.confidence,
        pieces=[dict(text=text, shade=data_url(shade, "png") if shade else None) for text, shade in pieces],
        alternatives=[text for text in texts if text != best.text][:ALTERNATIVES],
    )


def _choices(models: Mapping[str, Captioner]) -> tuple[Captioner, DecodeOptions]:
    name = request.values.get("model", next(iter(models)))
    if name not in models:
        raise CaptionerError(f"There is no model '{name}'. Choose from {', '.join(models)}.")
    given: dict[str, Any] = {}
    for key, kind in dict(decode=str, temperature=float, seed=int).items():
        if key in request.values:
            try:
                given[key] = kind(request.values[key])
            except ValueError:
                raise CaptionerError(f"'{key}' takes a number, not '{request.values[key]}'.") from None
    if (method := given.get("decode")) in USED_BY:  # a form sends every field, whatever the method
        given = {key: value for key, value in given.items() if key in ("decode", *USED_BY[method])}
    try:
        return models[name], models[name].decode_options(**given)
    except CaptionerError as error:  # it names a flag of the command line, and here that is a field
        raise CaptionerError(re.sub(r"^--(\w+)", r"'\1'", str(error))) from None


def _rows() -> list[Row]:
    """The captions to download, as the page sends them."""
    listed, rows = request.get_json(), []
    for item in listed if isinstance(listed, list) else [None]:
        match item:
            case {"image": str(image), "caption": str(caption), "confidence": float() | 0 | 1 | None as sure}:
                rows.append(Row(image, caption, sure))
            case _:
                raise CaptionerError("Send a JSON list of objects with 'image', 'caption' and 'confidence'.")
    return rows


def _upload() -> bytes:
    files = request.files.getlist("image")
    if len(files) != 1:
        raise CaptionerError("Send one photo, as a file in the multipart field 'image'.")
    if not (content := files[0].read()):
        raise CaptionerError("The file is empty.")
    return content


def _further(model: Captioner, inputs: Inputs, options: DecodeOptions) -> list[Caption]:
    """Alternatives for a search that gives one caption: further draws, or else those of a beam."""
    if options.decode != "sample":
        return model.search(inputs, replace(options, decode="beam"))[0]
    seeds = (options.seed ^ flip for flip in range(1, ALTERNATIVES + 1))
    return [model.search(inputs, replace(options, seed=seed))[0][0] for seed in seeds]
