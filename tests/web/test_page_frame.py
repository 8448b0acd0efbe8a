"""What the views share: the key, the choice of model, the themes and small screens."""

import shutil

from page_steps import PHONE, chat_flags, expect_thread, press, script, send
from playwright.sync_api import expect

pytest_plugins = ["browser"]

# The views scroll inside the page, so each of their frames has to be asked.
WIDER_THAN_THE_SCREEN = """() =>
    [...document.querySelectorAll("html, #scroller, .sheet, .card, #cache-tree")]
    .filter((frame) => frame.scrollWidth > Math.min(frame.clientWidth + 1, screen.width))
    .map((frame) => frame.id || frame.className)"""


def test_a_key_is_asked_for_and_is_kept_beyond_the_tab_only_on_request(visit, serve):
    page = visit(serve(*chat_flags(), "--api-key", "clé"))
    expect(page.get_by_text("This server needs a key.")).to_be_visible()
    page.keyboard.type("wrong\n")
    expect(page.get_by_text("The server refused this key.")).to_be_visible()
    page.keyboard.type("clé\n")
    script(page, "Hi.")
    send(page, "Hello")
    expect_thread(page, "Hello", "Hi.")
    page.reload()
    page.get_by_role("link", name="Cache").click()
    expect(page.locator("#cache-reuse .columns span")).to_have_count(1)
    assert page.evaluate("localStorage.getItem('cairn.key')") is None

    press(page, "Key")
    page.get_by_label("Remember it").check()
    press(page, "Use key")
    assert page.evaluate("localStorage.getItem('cairn.key')") == "clé"


def test_a_router_offers_its_models_and_every_view_uses_the_chosen_one(
    visit, serve, generated_model, tmp_path
):
    for name in ["a", "b & c"]:
        shutil.copy(generated_model(), tmp_path / f"{name}.gguf")
    page = visit(serve("--models-dir", tmp_path, *chat_flags(), model=False), "#cache")
    model = page.get_by_label("Model", exact=True)
    model.select_option("b & c")
    expect(page.get_by_text("b & c is not loaded")).to_be_visible()

    page.get_by_role("link", name="Chat").click()
    script(page, "Hi.")
    send(page, "Hello")
    expect_thread(page, "Hello", "Hi.")
    page.get_by_role("link", name="Decisions").click()
    press(page, "Decide")
    expect(page.locator("#answers article")).to_have_count(3)
    expect(model.locator("option")).to_have_text(["a (unloaded)", "b & c (loaded)"])
    page.get_by_role("link", name="Cache").click()
    expect(page.locator("#cache-reuse .columns span")).to_have_count(2)

    model.select_option("a")
    press(page, "Load")
    expect(page.get_by_text("No state is saved yet.")).to_be_visible()


def test_every_view_fits_a_phone_in_either_theme(visit, serve):
    page = visit(serve(*chat_flags(), "--alias", "long-name-" * 9), color_scheme="dark", **PHONE)
    wide = "w" * 90
    script(page, f"{wide}\n\n```\n{wide}\n```\n\n|{wide}|\n|-|")
    send(page, wide)
    expect(page.get_by_role("button", name="Retry")).to_be_visible()
    assert page.evaluate(WIDER_THAN_THE_SCREEN) == []
    press(page, "Conversations")
    page.get_by_role("link", name=wide[:80]).tap()
    expect(page.get_by_label("Message", exact=True)).to_be_in_viewport()

    page.get_by_role("link", name="Decisions").tap()
    press(page, "Decide")
    expect(page.locator("#answers article").first).to_be_in_viewport()
    assert page.evaluate(WIDER_THAN_THE_SCREEN) == []
    page.get_by_role("link", name="Cache").tap()
    expect(page.locator("#cache-tree table")).to_be_visible()
    assert page.evaluate(WIDER_THAN_THE_SCREEN) == []

    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0]) < 128

    assert is_dark()
    press(page, "Switch to the light theme")
    page.reload()
    assert not is_dark()
