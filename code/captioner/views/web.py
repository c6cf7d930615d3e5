"""The web app: one page, and the API behind it."""

import io
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import IO, Any
from urllib.parse import urlsplit

from flask import Flask, Request, Response, abort, jsonify, request
from werkzeug.exceptions import HTTPException

from captioner.data.images import open_image
from captioner.errors import CaptionerError
from captioner.options.decoding import DecodeOptions
from captioner.pipeline.caption import Caption, Captioner, Inputs
from captioner.views.cards import Card, encode_one, render

MAX_UPLOAD = 64 * 2**20
TOO_LARGE = "The upload is over 64 MB. Send a smaller image."
SHOWN_SIDE = 900
ALTERNATIVES = 3
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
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
    app = Flask(__name__)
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
        return jsonify(error=TOO_LARGE if error.code == 413 else error.description), error.code or 500

    @app.errorhandler(CaptionerError)
    def mistaken(error: CaptionerError) -> tuple[Response, int]:
        return jsonify(error=str(error)), 400

    @app.get("/")
    def page() -> str:
        methods = next(field for field in fields(DecodeOptions) if field.name == "decode")
        return render("app.html", models=list(models), methods=methods, limit=MAX_UPLOAD, too_large=TOO_LARGE)

    @app.get("/health")
    @app.get("/api/health")
    def health() -> Response:
        return jsonify(status="ok", models=list(models))

    @app.post("/api/caption")
    def caption() -> Response:
        model, options = _choices(models)
        return jsonify(caption=model.search(encode_one(model, _upload()), options)[0][0].text)

    @app.post("/card")
    def card() -> str:
        (model, options), image = _choices(models), _upload()
        inputs = encode_one(model, image)
        best, *others = model.search(inputs, options)[0]
        texts = dict.fromkeys(other.text for other in others or _further(model, inputs, options))
        lists = {"Alternatives": [text for text in texts if text != best.text][:ALTERNATIVES]}
        name, photo = request.files["image"].filename or "Photo", open_image(image, SHOWN_SIDE)
        return render(
            "card.html", card=Card(name, photo, best.text, model.explain(inputs, best), lists=lists)
        )

    return app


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
    return models[name], models[name].decode_options(**given)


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
