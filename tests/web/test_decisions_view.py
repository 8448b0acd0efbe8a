"""The decisions view draws the probabilities that /v1/systemone gives."""

import pytest
from page_steps import chat_flags, press
from playwright.sync_api import expect

pytest_plugins = ["browser"]


@pytest.fixture(scope="module")
def server(serve):
    return serve(*chat_flags())


def test_each_type_of_question_gets_the_servers_probabilities_as_bars(visit, server):
    page = visit(server, "#decisions")
    options = ["10", "2", "<b>", "__proto__"]
    page.get_by_label("State").fill("The disk is full.")
    for index, text in enumerate(["Wake?", "Who?", "How bad?"]):
        page.get_by_label("Question", exact=True).nth(index).fill(text)
    page.get_by_label("Options, one a line").fill("\n\n".join(options))
    page.get_by_label("Levels").fill("low\nhigh")
    page.keyboard.press("Control+Enter")

    questions = {
        "wake": {"type": "noul", "instructions": "Wake?"},
        "who": {"type": "choice", "instructions": "Who?", "criteria": dict.fromkeys(options)},
        "bad": {"type": "score", "instructions": "How bad?", "criteria": ["low", "high"]},
    }
    body = {"state": "The disk is full.", "questions": questions}
    wake, who, bad = server.ok("/v1/systemone", body)["answers"].values()
    shares = [wake["noul"], 1 - wake["noul"]]
    shares += [*who["probabilities"].values(), *bad["probabilities"].values()]
    answers = page.locator("#answers")
    expect(answers.locator(".name")).to_have_text(["Yes", "No", *options, "low", "high"])
    expect(answers.locator(".number")).to_have_text([f"{share:.1%}" for share in shares])
    expect(answers).to_contain_text(f"Score {bad['score']:.2f}")
    drawn = answers.locator(".bar").evaluate_all("""bars => bars.map((bar) =>
        parseFloat(getComputedStyle(bar, "::before").width) / bar.offsetWidth)""")
    assert drawn == pytest.approx(shares, abs=0.01)
    # Random weights put next to nothing on the options' letters.
    expect(page.get_by_role("alert")).to_contain_text("its answer means little")


def test_questions_can_be_added_and_removed_and_a_wrong_one_is_named(visit, server):
    page = visit(server, "#decisions")
    for _ in range(3):
        press(page, "Remove the question")
    press(page, "Decide")
    expect(page.get_by_role("alert")).to_have_text("Add a question first.")

    press(page, "Add a question")
    page.keyboard.type("Which?")
    page.get_by_label("Type").select_option("Choice")
    options = page.get_by_label("Options, one a line")
    options.fill("a\nb\na")
    assert options.evaluate("field => field.validationMessage") == "“a” is there twice."
    options.fill("a\nb")
    press(page, "Decide")
    expect(page.locator("#answers .name")).to_have_text(["a", "b"])
