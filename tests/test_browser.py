"""The web app as people use it, in headless Chromium and, among the slow tests, in Firefox."""

import shutil
import threading
import zipfile

import pytest
from playwright.sync_api import Error, expect, sync_playwright

from captioner import Captioner
from captioner.data.readers import read_photos
from serving import Site
from stand_in import StandIn, caption_of, write_photo

PROGRAMS = {
    "chromium": ("chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox", "firefox-esr"),
}
OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
OFFLINE += ["--disable-background-networking", "--disable-component-update"]
LONG_NAME = "transformer-on-my-holiday-photos-with-a-very-long-name"
HAND_OVER = """([type, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], "image.png"));
    const event = Object.assign(new Event(type), { clipboardData: data, dataTransfer: data });
    document.dispatchEvent(event);
}"""
WATCH_THE_CLIPBOARD = "() => { navigator.clipboard.writeText = async (text) => { window.copied = text } }"

expect.set_options(timeout=30_000)
only_chromium = pytest.mark.usefixtures("chromium")


class Held(StandIn):
    """It answers only while `gate` is set."""

    def __init__(self):
        super().__init__()
        self.gate = threading.Event()
        self.gate.set()

    def search(self, red, options):
        self.gate.wait()
        return super().search(red, options)


@pytest.fixture(scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)])
def browser(request):
    program = next(filter(None, map(shutil.which, PROGRAMS[request.param])), None)
    if not program:
        pytest.skip(f"there is no {request.param} on PATH")
    options = dict(args=OFFLINE) if request.param == "chromium" else dict(channel="moz-firefox")
    with sync_playwright() as playwright:
        browser = playwright[request.param].launch(executable_path=program, **options)
        try:
            browser.new_context().close()
        except Error as error:
            if "unknown command" not in error.message:
                raise
            pytest.skip("this Playwright is too new for this Firefox; Playwright 1.62 drives Firefox 153")
        yield browser


@pytest.fixture
def chromium(browser):
    if browser.browser_type.name != "chromium":
        pytest.skip("in Firefox, Playwright cannot hand over a folder, click thrice or see a download")


@pytest.fixture
def model():
    return Held()


@pytest.fixture
def site(model):
    site = Site(first=model)
    yield site
    model.gate.set()
    site.stop()


@pytest.fixture
def page(browser, site):
    with browser.new_context() as context:
        page, requests, errors = context.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(site.address)
        yield page
    assert not errors
    assert all(url.startswith((site.address, "data:", "blob:")) for url in requests)


@pytest.fixture
def photos(page, tmp_path):
    """Three finished cards."""
    reds = (200, 50, 100)
    paths = [
        write_photo(tmp_path / "trip" / f"{name}.png", red) for name, red in zip("abc", reds, strict=True)
    ]
    page.set_input_files("#files", paths)
    expect(page.locator(".caption")).to_have_text([caption_of(red) for red in reds])
    return paths


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def edit(page, index, text):
    button(page.locator(".card").nth(index), "Edit").click()
    page.get_by_role("textbox").fill(text)
    page.keyboard.press("Enter")


def download(page, name, path):
    page.get_by_text("Download", exact=True).click()
    with page.expect_download() as started:
        page.get_by_role("button", name=name).click()
    started.value.save_as(path)
    return path


def captions_in(dataset):
    return {photo.path: " | ".join(photo.captions) for photo in read_photos(dataset)}


def restart(site, **models):
    site.stop()
    site.start(**models)


def test_real_models_give_the_librarys_captions(page, site, scenes, transformer_run, rnn_run):
    first, second = Captioner.load(transformer_run), Captioner.load(rnn_run)
    photo = scenes / "Images" / "scene_000.jpg"
    expected = first.caption(photo), second.caption(photo, temperature=2.0)
    restart(site, first=first, second=second)
    page.set_input_files("#files", photo)
    expect(page.locator(".caption")).to_have_text(expected[0])
    page.get_by_label("Model").select_option("second")
    page.get_by_label("Decoding").select_option("sample")
    page.get_by_role("slider", name="Temperature").fill("2")
    expect(page.locator(".caption")).to_have_text(expected[1])


def test_the_light_follows_the_focus_while_the_pointer_rests(page, photos):
    words, light = page.locator(".word"), page.locator(".light").first
    words.nth(4).hover()
    expect(page.locator(".lit")).to_have_text("spots")
    expect(light).to_have_css("opacity", "1")
    assert light.bounding_box() == page.locator(".frame img").first.bounding_box()
    pointed = light.inner_html()
    words.nth(0).focus()
    page.keyboard.press("Tab")
    expect(page.locator(".lit")).to_have_text("dog")
    assert light.inner_html() != pointed


@only_chromium
def test_a_triple_click_selects_the_sentence(page, photos):
    page.locator(".word").nth(2).click(click_count=3)
    assert page.evaluate("getSelection().toString()").strip() == caption_of(200)


def test_edits_and_choices_outlive_settings_reloads_and_renamed_files(page, photos):
    edit(page, 0, "Rex <b>at home</b>")
    button(page, caption_of(50, animal="owl")).click()
    shutil.rmtree(photos[0].parent)
    kept = ["Rex <b>at home</b>", caption_of(50, animal="owl")]
    page.get_by_label("Decoding").select_option("beam")
    expect(page.locator(".caption")).to_have_text([*kept, caption_of(100, "beam")])

    page.reload()
    expect(page.locator(".caption")).to_have_text([*kept, caption_of(100, "beam")])
    expect(page.get_by_label("Decoding")).to_have_value("beam")
    button(page, "Edit").first.click()
    page.get_by_role("textbox").fill("Half typed")
    page.goto(page.url + "health")
    page.go_back(wait_until="commit")
    expect(page.locator(".caption").first).to_have_text("Half typed")
    button(page, "Revert").first.click()
    expect(page.locator(".caption").first).to_have_text(caption_of(200, "beam"))


def test_doubtful_first_remove_and_undo(page, photos):
    page.get_by_label("Doubtful first").check()
    expect(page.locator(".name")).to_have_text(["b.png", "c.png", "a.png"])
    edit(page, 0, "Mine")
    button(page, "Clear").click()
    button(page, "Undo").click()
    page.get_by_label("Decoding").select_option("greedy")
    expect(page.locator(".caption")).to_have_text(
        [caption_of(100, "greedy"), caption_of(200, "greedy"), "Mine"]
    )

    button(page, "Remove").first.click()
    expect(page.locator("#message")).to_contain_text("Removed c.png")
    page.reload()
    expect(page.locator(".name")).to_have_text(["a.png", "b.png"])


@only_chromium
def test_downloads_are_files_that_training_reads(page, tmp_path):
    photos = [write_photo(tmp_path / name, red) for red, name in enumerate(["=a.png", "b.jpg", "b.png"])]
    page.set_input_files("#files", photos)
    expect(page.locator(".caption")).to_have_text([caption_of(red) for red in range(3)])
    edit(page, 0, '=Rex, "le café"')
    expected = dict(zip(photos, ['=Rex, "le café"', caption_of(1), caption_of(2)], strict=True))

    with zipfile.ZipFile(download(page, "Text sidecars", tmp_path / "txt.zip")) as archive:
        archive.extractall(tmp_path)
    assert captions_in(tmp_path) == expected
    assert captions_in(download(page, "CSV", tmp_path / "captions.csv")) == expected
    with zipfile.ZipFile(download(page, "XMP sidecars", tmp_path / "xmp.zip")) as archive:
        assert caption_of(2).encode() in archive.read("b.png.xmp")


@only_chromium
def test_a_chosen_folders_csv_works_beside_it_and_inside_it(page, tmp_path):
    folder = tmp_path / "trip"
    expected = {
        write_photo(folder / name, red): caption_of(red) for red, name in enumerate(["a.png", "b/a.png"])
    }
    write_photo(folder / "._litter.png")
    (folder / "notes.md").write_text("No photo")
    page.set_input_files("#folder", folder)
    expect(page.locator(".caption")).to_have_text(list(expected.values()))
    for place in (tmp_path, folder):
        assert captions_in(download(page, "CSV", place / "captions.csv")) == expected


@only_chromium
def test_a_dropped_folder_is_read_to_its_end(page, model, tmp_path):
    model.gate.clear()
    names = [f"trip/day/{number}.png" for number in range(105)]
    for name in [*names, "trip/.hidden/a.png", "trip/notes.txt"]:
        write_photo(tmp_path / name)
    session = page.context.new_cdp_session(page)
    data = dict(items=[], files=[str(tmp_path / "trip")], dragOperationsMask=1)
    for step in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", dict(type=step, x=300, y=200, data=data))
    expect(page.locator(".name")).to_have_text(names)


def test_copying(page, model, photos):
    page.evaluate(WATCH_THE_CLIPBOARD)
    edit(page, 1, "=Mine")
    button(page, "Copy").first.click()
    assert page.evaluate("copied") == caption_of(200)
    button(page, "Copy all").click()
    assert page.evaluate("copied") == f"a.png\t{caption_of(200)}\nb.png\t'=Mine\nc.png\t{caption_of(100)}"

    model.gate.clear()
    page.get_by_label("Decoding").select_option("beam")
    expect(page.locator(".copy").first).to_be_disabled()
    button(page, "Copy all").click()
    assert page.evaluate("copied") == "b.png\t'=Mine"
    expect(page.locator("#message")).to_contain_text("Left out 2")

    page.evaluate("() => { navigator.clipboard.writeText = () => Promise.reject(new Error()) }")
    page.locator(".copy").nth(1).click()
    expect(page.locator("#message")).to_contain_text("refused to copy")


def test_a_server_that_stops_and_returns_with_another_model_loses_nothing(page, site, photos, tmp_path):
    site.stop()
    page.get_by_label("Decoding").select_option("beam")
    page.set_input_files("#files", write_photo(tmp_path / "new.png", 7))
    expect(page.get_by_role("alert")).to_contain_text(["The server cannot be reached"])
    expect(page.locator(".caption")).to_have_text(["", *map(caption_of, (200, 50, 100))])
    expect(page.locator(".problem:visible")).to_have_count(0)

    site.start(other=StandIn("cat"))
    expect(page.locator(".caption")).to_have_text(
        [caption_of(red, "beam", "cat") for red in (7, 200, 50, 100)]
    )
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.locator("#message")).to_contain_text("now runs other")


def test_a_request_times_out_and_can_be_retried(page, model, photos):
    model.gate.clear()
    page.evaluate("""() => {
        const timeout = (window.realTimeout = AbortSignal.timeout.bind(AbortSignal));
        AbortSignal.timeout = (time) => timeout(time >= 30_000 ? 50 : time);
    }""")
    page.get_by_label("Decoding").select_option("beam")
    expect(page.locator(".problem")).to_contain_text(["took too long"] * 3)
    expect(page.locator(".caption").first).to_have_text(caption_of(200))

    model.gate.set()
    page.evaluate("() => { AbortSignal.timeout = realTimeout }")
    button(page, "Retry").first.click()
    expect(page.locator(".caption").first).to_have_text(caption_of(200, "beam"))
    button(page, "Retry failed").click()
    expect(page.locator(".caption").last).to_have_text(caption_of(100, "beam"))


def test_drop_paste_and_a_bad_file_on_a_phone(page, tmp_path):
    page.set_viewport_size({"width": 360, "height": 700})
    for red, way in enumerate(["drop", "paste"]):
        page.evaluate(HAND_OVER, [way, list(write_photo(tmp_path / "a.png", red).read_bytes())])
        expect(page.locator(".caption").first).to_have_text(caption_of(red))
    name = "<img src=x onerror=alert(1)>" * 4
    page.set_input_files("#files", [{"name": name, "mimeType": "image/png", "buffer": b"no image"}])
    expect(page.locator(".problem").first).to_contain_text("not one of JPEG")
    expect(page.locator(".name")).to_have_text([name, "image (2).png", "image.png"])
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize(("width", "height"), [(1366, 650), (390, 720)])
def test_the_first_caption_and_every_new_one_are_in_view(page, site, tmp_path, width, height):
    restart(site, **{LONG_NAME: StandIn(), "second": StandIn()})
    page.set_viewport_size({"width": width, "height": height})
    page.reload()
    page.set_input_files("#files", [write_photo(tmp_path / f"{red}.png", red) for red in range(7)])
    expect(page.locator("#count")).to_have_text("7 photos")
    for part in ("h1", "#picker span", ".caption"):
        expect(page.locator(part).first).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#picker span")).to_have_text(LONG_NAME)

    page.locator(".card").last.scroll_into_view_if_needed()
    page.set_input_files("#files", write_photo(tmp_path / "new.png", 99))
    expect(page.get_by_text(caption_of(99), exact=True)).to_be_in_viewport(ratio=0.99)
