"""The steps that the tests of the web page share."""

import json

from playwright.sync_api import expect
from scripted_model import FORMS, saying

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
# With chat_flags' context, this answer outlasts any test.
ENDLESS_XS = {"logit_bias": {str(ord("x")): 100}, "reasoning_loop_guard": "off"}


def chat_flags(form="json"):
    return ["-c", 1_000_000, "--chat-template-file", FORMS / f"{form}.jinja"]


def script(page, *answers):
    """Has the server's model give these answers in turn, each a text or a request's fields.

    Returns a list that collects the page's own requests.
    """
    requests = []

    def add_fields(route):
        requests.append(route.request.post_data_json)
        answer = answers[len(requests) - 1]
        fields = saying(answer) if isinstance(answer, str) else answer
        route.continue_(post_data=json.dumps(requests[-1] | fields))

    page.route("**/v1/chat/completions", add_fields)
    return requests


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).last.click()


def send(page, text):
    expect(page.get_by_label("Model", exact=True)).to_be_visible()
    page.get_by_label("Message", exact=True).fill(text)
    press(page, "Send")


def expect_thread(page, *texts):
    """Waits until the conversation shows these messages, and its last answer has ended."""
    expect(page.locator("#thread .text")).to_have_text(list(texts))
    expect(page.locator("#send")).to_be_visible()


def history_of(request):
    return [message["content"] for message in request["messages"]]
