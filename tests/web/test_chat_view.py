"""The chat view in Chromium, against the real server and a scripted model."""

import re
import time

import pytest
from page_steps import ENDLESS_XS, chat_flags, expect_thread, history_of, press, script, send
from playwright.sync_api import expect

pytest_plugins = ["browser"]


@pytest.fixture(scope="module")
def server(serve):
    return serve(*chat_flags())


def test_a_chat_by_keyboard_shows_each_answers_speed_and_cached_tokens(visit, server):
    page = visit(server)
    requests = script(page, "First.", "Second.")
    page.keyboard.type("One")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("two\n")
    expect_thread(page, "One two", "First.")
    page.keyboard.type("Three\n")
    expect_thread(page, "One two", "First.", "Three", "Second.")

    assert history_of(requests[1]) == ["One\ntwo", "First.", "Three"]
    last = server.ok("/cache")["requests"][-1]
    assert last["cache_n"] > 0
    cached = f"{last['cache_n']} of {last['n_tokens']} prompt tokens cached"
    speed = re.compile(r"^\d+ tokens at [\d,]+\.\d/s$")
    expect(page.locator(".speed").last.locator("span")).to_have_text([speed, cached])


def test_an_edit_and_a_retry_replace_what_follows_and_keep_it_as_a_version(visit, server):
    page = visit(server)
    requests = script(page, "A1", "B1", "C1", "C2")
    page.get_by_text("System prompt").click()
    page.get_by_label("System prompt").fill("Be brief.")
    send(page, "A")
    expect_thread(page, "A", "A1")
    send(page, "B")
    expect_thread(page, "A", "A1", "B", "B1")

    press(page.get_by_label("You").first, "Edit")
    page.get_by_label("Edited message").fill("C")
    page.keyboard.press("Enter")
    expect_thread(page, "C", "C1")
    press(page, "Retry")
    expect_thread(page, "C", "C2")
    assert history_of(requests[2]) == history_of(requests[3]) == ["Be brief.", "C"]

    press(page.get_by_label("Answer"), "Earlier version")
    expect_thread(page, "C", "C1")
    press(page.get_by_label("You"), "Earlier version")
    expect_thread(page, "A", "A1", "B", "B1")
    expect(page.get_by_label("Later version")).to_be_focused()

    page.get_by_label("Message", exact=True).press("ArrowUp")
    expect(page.get_by_label("Edited message")).to_have_value("B")
    page.keyboard.press("Escape")
    expect_thread(page, "A", "A1", "B", "B1")


@pytest.mark.parametrize("means", ["button", "key"])
def test_a_stop_cancels_the_request_and_keeps_what_had_streamed(visit, server, means):
    cancelled = server.ok("/status")["requests"]["cancelled"]
    page = visit(server)
    requests = script(page, ENDLESS_XS, "Done.")
    send(page, "Go on")
    answer = page.get_by_label("Answer").first
    expect(answer).to_contain_text("xxx")
    if means == "button":
        press(page, "Stop")
    else:
        page.keyboard.press("Escape")
    expect(answer).to_contain_text("Stopped.")

    send(page, "Enough")
    kept = answer.locator(".text").inner_text()
    expect_thread(page, "Go on", kept, "Enough", "Done.")
    assert set(kept) == {"x"} and history_of(requests[1])[1] == kept
    deadline = time.monotonic() + 60
    while server.ok("/status")["requests"]["cancelled"] == cancelled:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_reasoning_is_folded_and_answer_now_ends_it(visit, serve):
    page = visit(serve(*chat_flags("xml")))
    script(page, ENDLESS_XS | {"grammar": 'root ::= "Forty-two."'})
    send(page, "Think")
    thoughts = page.locator(".reasoning .markdown")
    expect(page.get_by_text("Thinking…")).to_be_visible()
    expect(thoughts).to_be_hidden()
    press(page, "Answer now")
    expect_thread(page, "Think", "Forty-two.")
    page.keyboard.press("Enter")
    expect(thoughts).to_be_visible()
    expect(thoughts).to_have_text(re.compile("^x+$"))


def test_answer_now_goes_to_its_streams_worker_and_says_why_it_failed(visit, serve):
    page = visit(serve(*chat_flags("xml")))
    sent = []
    page.on("request", lambda request: sent.append(request))
    page.route("**/control", lambda route: route.fulfill(json={"success": False, "message": "no"}))
    script(page, ENDLESS_XS)
    send(page, "Think")
    press(page, "Answer now")
    expect(page.get_by_text("Could not end the reasoning: no")).to_be_visible()
    expect(page.get_by_role("button", name="Answer now")).to_be_visible()
    stream, control = (each.headers.get("x-session-id") for each in sent if each.method == "POST")
    assert stream == control is not None


def test_a_long_prompt_shows_how_much_has_been_read(visit, serve):
    page = visit(serve(*chat_flags(), "-ub", 16))
    script(page, {"messages": [{"role": "user", "content": "x" * 200_000}]})
    send(page, "Read")
    progress = re.compile(r"Reading the prompt: [1-9][\d,]* of 200,\d\d\d tokens")
    expect(page.get_by_text(progress)).to_be_visible()
    assert 0 < page.get_by_label("Prompt read").evaluate("bar => bar.value") < 1


def test_a_failure_names_its_cause_and_can_be_retried(visit, serve):
    server = serve(*chat_flags())
    page = visit(server)
    script(page, {"top_p": 2}, {"max_tokens": 2} | ENDLESS_XS, ENDLESS_XS)
    answer = page.get_by_label("Answer")
    send(page, "Hello")
    expect(answer).to_contain_text("'top_p': expected a number from 0 to 1, got 2.")
    press(page, "Retry")
    expect(answer).to_contain_text("Cut off")
    press(page, "Retry")
    expect(answer).to_contain_text("xxx")
    server.process.kill()
    expect(answer).to_contain_text("The connection broke")
    expect(answer).to_contain_text("xxx")
    expect(page.locator("#connection")).to_contain_text("cannot be reached")
