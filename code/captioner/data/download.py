"""Fetching Flickr8k's two archives, resuming where an earlier try stopped, and unpacking them."""

import filecmp
import http.client
import math
import shutil
import ssl
import urllib.error
import urllib.request
import zipfile
import zlib
from http import HTTPStatus
from pathlib import Path, PureWindowsPath

import certifi

from captioner.console import notice, progress
from captioner.errors import CaptionerError
from captioner.files import locked, writing

FLICKR8K_URL = "https://github.com/jbrownlee/Datasets/releases/download/Flickr8k"
PHOTOS, CAPTIONS = "Flicker8k_Dataset", "Flickr8k.token.txt"
ARCHIVES = {"Flickr8k_text.zip": CAPTIONS, "Flickr8k_Dataset.zip": PHOTOS}  # and what each must hold
MEGABYTE = 2**20
TIMEOUT_SECONDS = 30


def download_flickr8k(folder: Path, url: str = FLICKR8K_URL) -> None:
    """Put Flickr8k into `folder`. The caption file comes last, so a folder that has it is complete."""
    work = folder / ".download"
    unpacked = work / "unpacked"
    with locked(folder / ".download.lock"), writing(folder):
        if not ((folder / CAPTIONS).exists() and (folder / PHOTOS).exists()):
            shutil.rmtree(unpacked, ignore_errors=True)
            unpacked.mkdir(parents=True)
            for name, content in ARCHIVES.items():
                fetch(f"{url.rstrip('/')}/{name}", work / name)
                unpack(work / name, unpacked, content)
            _move_files(unpacked, folder)
        shutil.rmtree(work, ignore_errors=True)


def fetch(url: str, path: Path) -> None:
    """Download `url` to `path`, by way of a `.part` file that a later call continues."""
    if path.exists():
        return
    part = path.with_suffix(".part")
    have = part.stat().st_size if part.exists() else 0
    request = urllib.request.Request(url, headers={"Range": f"bytes={have}-"} if have else {})
    try:
        with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS, context=_tls_context()) as response:
            _save(response, part)
    except urllib.error.HTTPError as error:
        if not (have and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE):  # else we have it all
            raise CaptionerError(
                f"{url} answered {error.code}. Try later, or name a mirror with --url."
            ) from error
    except (OSError, http.client.HTTPException) as error:
        reason = getattr(error, "reason", error)
        if isinstance(reason, ssl.SSLCertVerificationError):
            raise CaptionerError(
                f"The certificate of {url} is not trusted: {reason.verify_message}. If your network has "
                "certificates of its own, set SSL_CERT_FILE to their file. Or name a mirror with --url."
            ) from error
        raise CaptionerError(f"Cannot fetch {url}: {reason}. Run the command again to resume.") from error
    part.replace(path)


def _tls_context() -> ssl.SSLContext:
    """Trusts the system's certificates and Mozilla's, since python.org's Python for macOS comes with none."""
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context


def _save(response: http.client.HTTPResponse, part: Path) -> None:
    expected = response.length
    megabytes = math.ceil(expected / MEGABYTE) if expected else None
    blocks = iter(lambda: response.read(MEGABYTE), b"")
    received = 0
    with writing(part):
        file = part.open("ab" if response.status == HTTPStatus.PARTIAL_CONTENT else "wb")
    with file:
        for block in progress(blocks, f"Fetching {part.stem} (MB)", megabytes):
            with writing(part):
                received += file.write(block)
    if expected is not None and received < expected:
        raise ConnectionError(f"the connection closed {expected - received:,} bytes early")


def unpack(archive: Path, folder: Path, content: str) -> None:
    """Unpack into `folder`, checking each file's CRC. A bad archive is deleted, to be fetched anew."""
    try:
        with zipfile.ZipFile(archive) as zipped:
            members = [member for member in zipped.infolist() if not member.filename.startswith("__MACOSX")]
            for member in members:
                name = PureWindowsPath(member.filename)  # which knows both separators, and drives
                if name.anchor or ".." in name.parts:
                    raise zipfile.BadZipFile(f"{member.filename} points outside the folder")
            if not any(member.filename.split("/")[0] == content for member in members):
                raise zipfile.BadZipFile(f"it lacks {content}")
            if (size := sum(member.file_size for member in members)) > shutil.disk_usage(folder).free:
                raise CaptionerError(
                    f"{archive.name} needs {size // MEGABYTE:,} MB in {folder}. Free some space."
                )
            for member in progress(members, f"Unpacking {archive.name}"):
                zipped.extract(member, folder)  # never as a link
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        archive.unlink()
        raise CaptionerError(
            f"{archive.name} is damaged ({error}) and was deleted. Run the command again to fetch it anew."
        ) from error


def _move_files(source: Path, folder: Path) -> None:
    files = [path for path in source.rglob("*") if path.is_file()]
    for path in sorted(files, key=lambda path: path.name == CAPTIONS):
        target = folder / path.relative_to(source)
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)
        elif not filecmp.cmp(path, target, shallow=False):
            notice(f"Kept your {target}, which differs from the archive's.")
