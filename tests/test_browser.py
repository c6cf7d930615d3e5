"""The web app as people use it, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from captioner import Captioner
from serving import served

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
OFFLINE += ["--disable-background-networking", "--disable-component-update"]
HAND_OVER = """([type, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], `${type}.jpg`));
    const paste = new ClipboardEvent(type, { clipboardData: data });
    document.dispatchEvent(type === "paste" ? paste : new DragEvent(type, { dataTransfer: data }));
}"""

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def site(transformer_run, rnn_run):
    with served(transformer_run, rnn_run) as (_, port), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        yield browser.new_page(permissions=["clipboard-read", "clipboard-write"]), f"http://127.0.0.1:{port}/"


@pytest.fixture
def page(site):
    page, address = site
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(address)
    yield page
    assert not errors
    assert all(url.startswith((address, "data:")) for url in requests)


@pytest.fixture
def photo(scenes):
    return scenes / "Images" / "scene_000.jpg"


def test_choose_look_copy_and_change_the_model(page, photo, transformer_run, rnn_run):
    with page.expect_file_chooser() as chooser:
        page.locator("#files").focus()
        page.keyboard.press("Space")
    chooser.value.set_files(photo)
    caption, shades = Captioner.load(transformer_run).caption(photo), page.locator(".shade")
    expect(page.locator(".caption")).to_have_text(caption)

    page.locator(".copy").press("Enter")
    expect(page.locator(".copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == caption

    page.keyboard.press("Tab")
    expect(shades.nth(0)).to_have_css("opacity", "1")
    page.locator(".word").nth(1).hover()
    expect(shades.nth(0)).to_have_css("opacity", "0")
    expect(shades.nth(1)).to_have_css("opacity", "1")
    assert shades.nth(1).bounding_box() == page.locator(".frame img").bounding_box()

    page.get_by_label("Model").select_option(rnn_run.name)
    page.get_by_label("Decoding").select_option("sample")
    page.get_by_role("slider").fill("2")
    expect(page.locator(".caption")).to_have_text(Captioner.load(rnn_run).caption(photo, temperature=2.0))


def test_drop_paste_and_a_bad_file_on_a_phone(page, photo):
    page.set_viewport_size({"width": 360, "height": 700})
    for way in ("drop", "paste"):
        page.evaluate(HAND_OVER, [way, list(photo.read_bytes())])
    name = "<img src=x onerror=alert(1)>" * 4
    page.set_input_files("#files", [{"name": name, "mimeType": "image/png", "buffer": b"no image"}])
    expect(page.locator(".caption")).to_have_count(2)
    expect(page.locator(".problem")).to_contain_text("not one of JPEG")
    expect(page.locator(".name")).to_have_text([name, "paste.jpg", "drop.jpg"])
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("button", name="Clear").click()
    expect(page.locator(".card")).to_have_count(0)
