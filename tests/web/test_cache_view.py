"""The cache view shows what the server reports, and follows it."""

from page_steps import chat_flags
from playwright.sync_api import expect

pytest_plugins = ["browser"]


def test_the_view_follows_the_tree_the_budget_the_reuse_and_the_misses(visit, serve):
    server = serve(*chat_flags(), "--no-idle-prefill", "--memory-budget", "4G")
    page = visit(server)
    page.get_by_role("link", name="Cache").click()
    expect(page.get_by_text("No state is saved yet.")).to_be_visible()

    system = {"role": "system", "content": "Be brief. " * 30}
    for question in ["One " * 50, "Two " * 50]:
        messages = [system, {"role": "user", "content": question}]
        usage = server.ok("/v1/chat/completions", {"messages": messages, "max_tokens": 0})["usage"]
    cached = usage["prompt_tokens_details"]["cached_tokens"]

    columns = page.locator("#cache-reuse .columns span")
    expect(columns).to_have_count(2)
    assert f"{cached} of {usage['prompt_tokens']} tokens reused" in columns.last.get_attribute(
        "title"
    )
    expect(page.locator("#cache-totals")).to_contain_text(f"{cached} of ")

    nodes = server.ok("/cache")["tree"]["nodes"]
    rows = page.locator("#cache-tree tbody tr")
    expect(rows.locator(".swatch")).to_have_text([node["role"] or "fork" for node in nodes])
    expect(rows.locator("td:nth-child(3)")).to_have_text([str(node["n_tokens"]) for node in nodes])
    expect(rows.first).to_contain_text("boundary")
    expect(rows.first).to_contain_text(f"{nodes[0]['bytes'] / 1024:.1f} KiB")

    budget = page.locator("#cache-budget")
    expect(budget.get_by_role("rowheader")).to_contain_text(["weights", "scratch", "cache in use"])
    expect(budget.locator("tfoot")).to_contain_text("4.0 GiB")

    misses = page.locator("#cache-misses li")
    expect(misses.locator("code")).to_have_text(["diverged", "no_common_prefix"])
    expect(misses.first).to_contain_text("An earlier prompt went on differently.")
    expect(misses.first).to_contain_text("in messages[1] (user)")


def test_the_view_shows_streamed_experts(visit, serve, generated_model):
    server = serve("-c", 256, "--expert-cache", 1, model=generated_model("tiny-qwen3moe", "F32"))
    server.ok("/completion", {"prompt": "A cairn", "n_predict": 8, "ignore_eos": True})
    experts = server.ok("/status")["experts"]
    page = visit(server)
    page.get_by_role("link", name="Cache").click()
    totals = page.locator("#cache-totals")
    expect(totals).to_contain_text(f"{experts['hits']} of {experts['hits'] + experts['misses']} ")
    expect(totals).to_contain_text(f"{experts['entries']} of 20 experts")
    expect(page.locator("#cache-budget").get_by_role("rowheader")).to_contain_text(["experts"])
