"""A model's text in the page: Markdown is rendered, and nothing in it can act."""

import random

import pytest
from markdown_it import MarkdownIt
from page_steps import chat_flags, expect_thread, script, send
from playwright.sync_api import expect

pytest_plugins = ["browser"]

HOSTILE = [
    "<script>window.ran = 1</script>",
    '<img src="/probe" onerror="window.ran = 1">',
    '<a href="javascript:window.ran = 1">raw</a>',
    "[plain](javascript:window.ran=1)",
    "[mixed](JaVaScRiPt:window.ran=1)",
    "[entity](&#106;avascript:window.ran=1)",
    "[data](data:text/html,x)",
    "[relative](/probe)",
    "<javascript:window.ran=1>",
    "![picture](javascript:window.ran=1)",
]
DOCUMENTS = [
    "# One\n\nText\n## Two ##\nUnderlined\n---\n\n***\n#no heading",
    "*a* **b** ***c*** _d_ __e__ ~~f~~ **g *h* i** *j**k**l* snake_case_name 2 * 3 * 4",
    "`a*b*` ``c`d`` `open \\*e\\* &amp; &#65;&#x42; &unknown; a<b\nnext  \nlast",
    "[a **b**](https://a.invalid/x_(y)) <https://b.invalid/> [c] [d](mailto:e@f.invalid)",
    "- a\n- b\n  - c\n    d\n\n  e\n- f\nlazy\n\nafter",
    "3. a\n4. b\n   ```sh\n   ls\n\n   \tpwd\n   ```\n- c",
    "> a\n> - b\n>\n> > c\n\n    indented\n\n~~~\n```\n~~~\n````\nunfinished",
    "Before\n| a | b |\n|---|---|\n| `c\\|d` | **e** |\n\nf | g\r\n--- | ---\r\nh | i",
]
# Returns each text's elements, and the reference's, without what only the page adds.
RENDER = """async (pairs) => {
  const { renderMarkdown } = await import("/web/markdown/blocks.js");
  const outline = (node) => {
    const tag = node.localName;
    if (!tag) return node.data.replaceAll("\\n", "");
    if (tag === "pre") return `<pre ${JSON.stringify(node.textContent.replace(/\\n$/, ""))}>`;
    if (tag === "figure") return outline(node.lastChild);
    const detail = node.getAttribute("href") ?? node.getAttribute("start") ?? "";
    return `<${tag} ${detail}>${[...node.childNodes].map(outline).join("")}</>`;
  };
  return pairs.map(([text, html]) => [
    renderMarkdown(text).map(outline).join(""),
    [...new DOMParser().parseFromString(html, "text/html").body.children].map(outline).join(""),
  ]);
}"""


@pytest.fixture(scope="module")
def server(serve):
    return serve(*chat_flags())


def test_html_and_script_links_stay_text_wherever_they_stand(visit, server):
    page = visit(server)
    text = "\n\n".join(HOSTILE)
    table = f"| {HOSTILE[1]} |\n|-|\n| {HOSTILE[3]} |"
    script(page, f"<think>\n{text}\n</think>\n\n{text}\n\n{table}\n\n```<b>\n{text}\n```")
    send(page, HOSTILE[1])
    page.get_by_text("Reasoning", exact=True).click()
    expect(page.get_by_role("button", name="Retry")).to_be_visible()

    shown = [line.replace("&#106;", "j") for line in HOSTILE]
    expect(page.locator(".assistant .text > p")).to_have_text(shown)
    expect(page.locator(".reasoning p")).to_have_text(shown)
    expect(page.locator("#saved-list a")).to_have_text(HOSTILE[1])
    expect(page.locator("#thread, #saved-list").locator("script, img, b")).to_have_count(0)
    expect(page.locator("#thread a")).to_have_count(0)
    assert page.evaluate("window.ran") is None


def test_a_surplus_cell_is_kept_and_an_address_ends_at_wide_punctuation(visit, server):
    page = visit(server)
    script(page, "| a | b |\n|-|-|\n| x || y | text |\n\nhttps://a.invalid/x\uff09\u3002\u4e2d")
    send(page, "Show")
    expect(page.locator("#thread td")).to_have_text(["x", "| y | text"])
    expect(page.locator("#thread a")).to_have_text("https://a.invalid/x")


def test_links_open_apart_images_are_not_loaded_and_code_is_copied(visit, server):
    page = visit(server, permissions=["clipboard-read", "clipboard-write"])
    code = 'def f():\n\treturn "<b>"  # 1'
    links = "![chart](https://a.invalid/secret.png) (see https://b.invalid/x_y_z)."
    script(page, f"{links}\n\n```python\n{code}\n```")
    send(page, "Show")
    expect(page.get_by_role("button", name="Retry")).to_be_visible()
    facts = "links => links.map((a) => [a.text, a.href, a.target, a.rel])"
    assert page.locator("#thread a").evaluate_all(facts) == [
        ["chart", "https://a.invalid/secret.png", "_blank", "noopener noreferrer"],
        ["https://b.invalid/x_y_z", "https://b.invalid/x_y_z", "_blank", "noopener noreferrer"],
    ]
    expect(page.locator("pre span")).to_have_text(["def", "return", '"<b>"', "# 1"])
    page.clock.install(time=0)
    page.clock.pause_at(24 * 3600)  # The confirmation shows only for a moment.
    copy = page.locator("figure").get_by_role("button")
    copy.click()
    expect(copy).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == code
    page.clock.run_for(2000)
    expect(copy).to_have_text("Copy")


def test_code_without_a_fence_keeps_its_indent(visit, server):
    page = visit(server)
    script(page, "def f():\n    return 1")
    send(page, "Show")
    expect_thread(page, "Show", "def f(): return 1")
    assert page.locator(".assistant .text").inner_text() == "def f():\n    return 1"


def test_the_browser_refuses_markup_even_if_a_script_asks_for_it(chromium, server):
    page = chromium.new_page()
    page.goto(server.url)
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>'")


def test_markdown_is_read_as_markdown_it_reads_it(visit, server):
    reference = MarkdownIt("js-default", {"breaks": True})
    words = random.Random(1)
    marks = ["*", "**", "_", "__", "`", "a", "b ", " c", " ", ".", "\\*"]
    texts = DOCUMENTS + [f"x {''.join(words.choices(marks, k=9))} y" for _ in range(300)]
    pairs = []
    for text in texts:
        tokens = reference.parse(text)
        for token in tokens:
            token.hidden = False  # The page makes no difference between tight and loose lists.
        pairs.append([text, reference.renderer.render(tokens, reference.options, {})])
    rendered = visit(server, bypass_csp=True).evaluate(RENDER, pairs)
    assert [
        (text, *pair) for text, pair in zip(texts, rendered, strict=True) if len({*pair}) > 1
    ] == []


def test_output_that_is_nothing_but_marks_is_nested_only_so_far(visit, server):
    marks = [">", "- ", "[", "*a ", "a* ", "`", "|", " ", "\n", "[a](", "1. > ", "#", "- \n"]
    texts = [f"{mark * 5000}x" for mark in marks] + ["*a " * 5000 + "a* " * 5000]
    deepest = """async (texts) => {
      const { renderMarkdown } = await import("/web/markdown/blocks.js");
      const depthOf = (nodes) => Math.max(0, ...[...nodes].map((n) => 1 + depthOf(n.children)));
      return depthOf(texts.flatMap(renderMarkdown));
    }"""
    assert visit(server).evaluate(deepest, texts) < 40
