"""Conversations in the browser's storage: they come back, and none is lost."""

import json
from pathlib import Path

import pytest
from page_steps import ENDLESS_XS, chat_flags, expect_thread, press, script, send
from playwright.sync_api import expect

pytest_plugins = ["browser"]

VERSION_1 = json.loads((Path(__file__).parent / "conversation-version-1.json").read_text())
PREFIX = "cairn.conversation."


@pytest.fixture(scope="module")
def server(serve):
    return serve(*chat_flags())


def store(page, **texts):
    """Writes behind the page's back: a tab is not told of its own writes."""
    for name, text in texts.items():
        page.evaluate("([key, text]) => localStorage.setItem(key, text)", [PREFIX + name, text])


def stored(page):
    entries = page.evaluate("Object.entries(localStorage)")
    return {key.removeprefix(PREFIX): text for key, text in entries if key.startswith(PREFIX)}


def fill_storage(page):
    page.evaluate("""() => {
      for (let size = 1 << 23; size > 0; size >>= 1) {
        try { localStorage.setItem(`filler ${size}`, "x".repeat(size)); } catch {}
      }
    }""")


def try_to_close(page):
    """Returns the type of the dialog that holds the page back, and chooses to stay."""
    with page.expect_event("dialog") as asked:
        page.close(run_before_unload=True)
    asked.value.dismiss()
    return asked.value.type


def download(page, title):
    button = page.get_by_label(f"Download {title}").first
    with page.expect_download() as started:
        button.press("Enter")
    return started.value.path().read_text()


def test_conversations_survive_a_reload_even_in_mid_answer_until_they_are_deleted(visit, server):
    page = visit(server)
    script(page, "A1", ENDLESS_XS)
    send(page, "A")
    expect_thread(page, "A", "A1")
    press(page, "New chat")
    expect_thread(page)
    send(page, "B")
    expect(page.get_by_label("Answer")).to_contain_text("xxx")
    page.reload()
    expect(page.get_by_label("Answer")).to_contain_text("xxx")
    expect(page.locator("#saved-list a")).to_have_text(["B", "A"])

    page.get_by_role("link", name="A", exact=True).click()
    expect_thread(page, "A", "A1")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_label("Delete A").press("Enter")
    expect_thread(page)
    assert [json.loads(text)["messages"][0]["content"] for text in stored(page).values()] == ["B"]


def test_version_1_opens_and_goes_on_with_its_unknown_members(visit, server):
    page = visit(server)
    store(page, old=json.dumps(VERSION_1 | {"pinned": True}))
    requests = script(page, "Granite.")
    page.goto(f"{server.url}/#chat/old")
    expect_thread(page, "What is a cairn?", "A pile of stones.")
    expect(page.get_by_label("Answer")).to_contain_text("2 / 2")
    expect(page.get_by_label("Answer")).to_contain_text("20 of 21 prompt tokens cached")
    send(page, "Which?")
    expect_thread(page, "What is a cairn?", "A pile of stones.", "Which?", "Granite.")

    assert requests[0]["messages"][0] == {"role": "system", "content": "Be brief."}
    assert requests[0]["messages"][2]["reasoning_content"] == "Not the dog."
    saved = json.loads(stored(page)["old"])
    assert saved["pinned"] and saved["messages"][:3] == VERSION_1["messages"]


def test_what_cannot_be_read_is_listed_kept_and_can_be_downloaded(visit, server):
    page = visit(server)
    unreadable = {
        "newer": json.dumps(VERSION_1 | {"version": 2}),
        "cut": json.dumps(VERSION_1)[:50],
        "circular": json.dumps(VERSION_1).replace('"parent": null', '"parent": 2'),
        "mistyped": json.dumps(VERSION_1).replace('"cache_n": 20', '"cache_n": null'),
    }
    store(page, **unreadable)
    script(page, "Hi.")
    page.goto(f"{server.url}/#chat/newer")
    send(page, "Hello")
    expect_thread(page, "Hello", "Hi.")
    expect(page.get_by_text("Damaged conversation")).to_have_count(3)
    assert download(page, "Saved by a newer Cairn") == unreadable["newer"]
    assert stored(page).items() > unreadable.items()


def test_another_tabs_change_is_followed_and_never_written_over(visit, server):
    page = visit(server)
    script(page, "A1", "B1")
    send(page, "A")
    expect_thread(page, "A", "A1")
    [name] = stored(page)
    other = page.context.new_page()
    other.goto(page.url)
    store(other, **{name: json.dumps(VERSION_1)})
    expect_thread(page, "What is a cairn?", "A pile of stones.")

    other.close()
    unseen = json.dumps(VERSION_1 | {"current": 1})
    store(page, **{name: unseen})
    send(page, "B")
    expect_thread(page, "What is a cairn?", "A pile of stones.", "B", "B1")
    assert stored(page)[name] == unseen and len(stored(page)) == 2


def test_full_storage_is_reported_and_the_conversation_can_still_be_downloaded(visit, server):
    page = visit(server)
    fill_storage(page)
    script(page, "Hi.")
    send(page, "Hello")
    expect_thread(page, "Hello", "Hi.")
    expect(page.get_by_role("alert")).to_contain_text("This conversation is not saved")
    assert json.loads(download(page, "Hello"))["messages"][1]["content"] == "Hi."


def test_closing_asks_first_for_as_long_as_any_conversation_is_not_saved(visit, server):
    page = visit(server)
    fill_storage(page)
    script(page, "Hi.")
    send(page, "Hello")
    expect_thread(page, "Hello", "Hi.")
    press(page, "New chat")
    expect_thread(page)
    assert try_to_close(page) == "beforeunload"

    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_label("Delete Hello").press("Enter")
    expect(page.locator("#saved-list a")).to_have_count(0)
    dialogs = []
    page.on("dialog", lambda dialog: (dialogs.append(dialog.type), dialog.accept()))
    page.reload()
    assert dialogs == []


def test_closing_asks_first_if_a_running_answer_has_outgrown_the_storage(visit, server):
    page = visit(server)
    script(page, ENDLESS_XS)
    send(page, "Go on")
    expect(page.get_by_label("Answer")).to_contain_text("x" * 100)
    fill_storage(page)
    assert try_to_close(page) == "beforeunload"
    expect(page.get_by_role("alert")).to_contain_text("This conversation is not saved")
