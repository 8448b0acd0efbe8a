"""The cache's flags, the fit and the memory reports, as a user meets them."""

import io
import json
import re

import pytest

KVARN4 = ("-ctk", "kvarn4", "-ctv", "kvarn4")
# Of tiny-wide-heads: two layers, with two heads of 64 channels for keys and for values.
EXACT_PAGE = 2 * 2 * 2 * 64 * 128 * 2
COMPONENTS = ("k_payload", "v_payload", "sink", "exact_history", "recurrent")


@pytest.fixture
def wide(generated_model):
    return generated_model("tiny-wide-heads")


def inspected(result, heading):
    assert result.returncode == 0, result.stderr
    return re.search(rf"^(?:\| )?{heading}[ |]+([^|\n]*[^|\n ])", result.stdout, re.M)[1]


def budget(model, cache_bytes):
    """A budget that has nothing for scratch or the process."""
    return "--memory-budget", f"{model.stat().st_size + cache_bytes}B"


def beside_cache(cairn, model, *flags):
    plan = cairn("inspect", "-m", model, *flags)
    return int(inspected(plan, "in all")) - int(inspected(plan, "for cache"))


def whole_budget(cairn, model, cache_bytes):
    """Flags that leave exactly so much for the cache, with a step that cannot shrink."""
    return "-ub", 64, "--memory-budget", f"{beside_cache(cairn, model, '-ub', 64) + cache_bytes}B"


def bench(cairn, model, *flags):
    result = cairn("bench", "-m", model, "-r", 1, "-t", 1, "--kv-memory", "-o", "json", *flags)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_a_trained_model_answers_from_kvarn4_records(serve, trained_model):
    server = serve(*KVARN4, model=trained_model)
    assert "cache: kvarn4" in server.log()
    assert "full@l0: 0 tokens requested, 128 effective, in f16" in server.log()
    # The fact lies after the sink and before the tail.
    filler = "The path climbs over the moor, and the walkers rest beside a stream. " * 12
    prompt = f"{filler}The name of the dog is Barnaby. {filler}The name of the dog is"
    reply = server.ok("/completion", {"prompt": prompt, "n_predict": 4, "temperature": 0})
    assert reply["tokens_evaluated"] > 2 * 140
    assert "Barnaby" in reply["content"]


@pytest.mark.parametrize(
    ("flags", "tail"),
    [
        ((*KVARN4, "--kv-tail-tokens", 200), "200 tokens requested, 256 effective, in f16"),
        (("-ctk", "q4_0", "--kv-tail-tokens", "full@l0=9"), "9 effective, in bf16"),
        ((*KVARN4, "--kv-tail-tokens", "auto", "-c", 500), "500 effective, in f16; it covers"),
        (("--kv-tail-tokens", 64), "0 effective; nothing is quantised"),
    ],
)
def test_the_requested_and_effective_tail_are_shown(cairn, wide, flags, tail):
    assert tail in inspected(cairn("inspect", "-m", wide, *flags), "Tail")


def test_a_changed_type_draws_a_warning(cairn, wide):
    result = cairn("inspect", "-m", wide, env={"LLAMA_ARG_CACHE_TYPE_V": "turbo3"})
    assert inspected(result, "Cache") == "kvarn3"
    assert "turbo3 is taken as kvarn3" in result.stderr
    assert "-ctk is kvarn3 too" in result.stderr


@pytest.mark.parametrize(
    ("shape", "flags", "cause"),
    [
        ("tiny-qwen35", KVARN4, "kvarn4 needs a head size of 64"),
        ("tiny-qwen2", ("-ctv", "q8_0"), "this model's is 40"),
        ("tiny-qwen35", ("--kv-tail-tokens", "full@l0=5"), "full or full@l1"),
        ("tiny-llama", ("--kv-tail-tokens", "swa=5"), "no group 'swa'"),
        ("tiny-llama", ("--kv-tail-type", "q8_0"), "f16 or bf16"),
        ("tiny-llama", ("--kv-plan", "missing.json"), "missing.json"),
    ],
)
def test_an_unsupported_cache_stops_the_start(cairn, generated_model, shape, flags, cause):
    result = cairn("serve", "-m", generated_model(shape), "--port", 0, *flags)
    assert result.returncode == 1
    assert cause in result.stderr


def test_a_plan_sets_each_layer_and_must_suit_the_model(cairn, wide, tmp_path):
    path = tmp_path / "plan.json"
    layers = [{"keys": "q8_0", "values": "kvarn4"}, {"keys": "kvarn3", "values": "kvarn4"}]
    plan = {"format": "cairn-cache-plan", "version": 1, "layers": layers}
    path.write_text(json.dumps(plan))
    [row] = bench(cairn, wide, "--kv-plan", path, "-p", 300, "-n", 0)
    assert (row["type_k"], row["type_v"]) == ("mixed", "kvarn4")
    path.write_text(json.dumps(plan | {"layers": layers * 2}))
    assert "for 4 attention layers" in cairn("inspect", "-m", wide, "--kv-plan", path).stderr


def test_without_a_context_the_types_stay_and_the_context_shrinks(cairn, wide):
    arguments = ("inspect", "-m", wide, *whole_budget(cairn, wide, 12 * EXACT_PAGE))
    plain, small = cairn(*arguments), cairn(*arguments, *KVARN4)
    assert (inspected(plain, "Cache"), inspected(plain, "Context")) == ("f16", "1536 tokens")
    promised = re.search(r"\| kvarn4 .* (\d+) \|\n", plain.stdout)[1]
    assert int(promised) > 1536
    assert inspected(small, "Context") == f"{promised} tokens"


@pytest.mark.parametrize(
    ("pages", "cache", "tail"),
    [(256, "f16", 0), (255, "kvarn8", 1024), (145, "kvarn8", 128), (130, "kvarn8/kvarn6", 128)],
)
def test_a_long_context_gets_the_most_accurate_cache_that_holds_it(cairn, wide, pages, cache, tail):
    flags = whole_budget(cairn, wide, pages * EXACT_PAGE)
    result = cairn("inspect", "-m", wide, "-c", 32768, *flags)
    assert (inspected(result, "Cache"), inspected(result, "Context")) == (cache, "32768 tokens")
    assert f" {tail} effective" in inspected(result, "Tail")
    assert (f"the cache is {cache} with a tail of {tail}" in result.stderr) == (cache != "f16")


@pytest.mark.parametrize(
    ("pages", "flags"), [(20, ()), (200, ("-ctk", "f16")), (200, ("--fit", "off"))]
)
def test_both_remedies_for_a_context_that_does_not_fit_work(cairn, wide, pages, flags):
    arguments = ("inspect", "-m", wide, "-c", 32768, *budget(wide, pages * EXACT_PAGE), *flags)
    error = cairn(*arguments).stderr
    mib, tokens = re.search(r"--memory-budget to (\d+), or use at most (\d+)", error).groups()
    assert cairn(*arguments, "--memory-budget", mib).returncode == 0
    assert cairn(*arguments, "-c", tokens).returncode == 0
    assert cairn(*arguments, "-c", int(tokens) + 1).returncode == 1


def test_the_step_shrinks_before_the_cache_does(cairn, wide):
    size = beside_cache(cairn, wide, "-ub", 128) + 256 * EXACT_PAGE
    result = cairn("inspect", "-m", wide, "-c", 32768, "--memory-budget", f"{size}B")
    assert (inspected(result, "Cache"), inspected(result, "Step")) == ("f16", "128 rows")
    assert int(inspected(result, "in all")) == size
    assert "--memory-budget" not in result.stderr


def test_a_context_that_shrinks_anyway_keeps_a_step_that_costs_it_little(cairn, generated_model):
    model = generated_model("tiny-large-state")
    step = beside_cache(cairn, model) - beside_cache(cairn, model, "-ub", 256)
    flags = ("--rope-scaling", "linear", "--rope-scale", 64)
    for cache_bytes, rows in [(40 * step, "512 rows"), (20 * step, "256 rows")]:
        size = beside_cache(cairn, model) + cache_bytes
        result = cairn("inspect", "-m", model, *flags, "--memory-budget", f"{size}B")
        assert "the context is" in result.stderr
        assert inspected(result, "Step") == rows


@pytest.mark.parametrize(
    ("flags", "cache", "context"),
    [
        (("-c", 4096, "-ctk", "f16"), "f16", 4096),
        (("-c", 4096), "kvarn2", 4096),
        ((), "f16", 512),
    ],
)
def test_a_budget_for_only_the_file_and_one_context_warns_and_starts(
    cairn, wide, flags, cache, context
):
    arguments = ("inspect", "-m", wide, *flags, *budget(wide, 32 * EXACT_PAGE))
    result = cairn(*arguments)
    assert (inspected(result, "Cache"), inspected(result, "Step")) == (cache, "64 rows")
    assert inspected(result, "Context") == f"{context} tokens"
    assert inspected(result, "for cache") == inspected(result, "peak, at most")
    mib = re.search(r"may reach (\d+) MiB", result.stderr)[1]
    assert "may reach" not in cairn(*arguments, "--memory-budget", mib).stderr


def test_bench_never_fits(cairn, wide):
    result = cairn("bench", "-m", wide, "-d", 3000, "--fit", *budget(wide, 20 * EXACT_PAGE))
    assert result.returncode == 1
    assert "does not fit in memory with this cache, f16" in result.stderr


@pytest.mark.parametrize(
    ("shape", "flags"),
    [
        ("tiny-wide-heads", ("-ctk", "kvarn5", "-ctv", "kvarn2", "--kv-tail-tokens", 200)),
        ("tiny-wide-heads", (*KVARN4, "--kv-tail-tokens", "auto")),
        ("tiny-qwen35", ("-ctk", "q8_0", "-ctv", "q4_0", "--kv-tail-tokens", 1)),
        ("tiny-qwen35", ()),
    ],
)
def test_the_components_add_up_to_what_was_allocated(cairn, generated_model, shape, flags):
    rows = bench(cairn, generated_model(shape), *flags, "-p", "127,128,129", "-n", 2, "-d", "0,384")
    assert len(rows) == 8
    for row in rows:
        assert sum(row[f"kv_{name}_bytes"] for name in COMPONENTS) == row["kv_resident_bytes"]
        assert row["kv_resident_bytes"] + row["kv_transient_bytes"] == row["kv_peak_bytes"]
        assert row["budget_cache_bytes"] > row["budget_scratch_bytes"] > 0
        assert (row["kv_recurrent_bytes"] > 0) == (shape == "tiny-qwen35")


def text_lengths(model, key):
    """Of a list of strings in a GGUF file, where two types and a count follow the key."""
    rest = io.BytesIO(model.read_bytes().partition(key)[2][8:])
    count = int.from_bytes(rest.read(8), "little")
    return [len(rest.read(int.from_bytes(rest.read(8), "little"))) for _ in range(count)]


def test_the_vocabularys_part_holds_the_grammars_token_tree(cairn, wide):
    tokens = text_lengths(wide, b"tokenizer.ggml.tokens")
    merges = text_lengths(wide, b"tokenizer.ggml.merges")
    tables = 176 * len(tokens) + 144 * len(merges) + 4 * sum(tokens + merges)
    [row] = bench(cairn, wide, "-p", 1, "-n", 0)
    assert row["budget_vocabulary_bytes"] - tables == 4 * len(tokens) + 12 * sum(tokens)


def test_bench_and_inspect_give_kvarns_bytes(cairn, wide):
    [row] = bench(cairn, wide, *KVARN4, "-p", 1024, "-n", 0)
    assert (row["type_k"], row["type_v"], row["kv_tail_type"]) == ("kvarn4", "kvarn4", "f16")
    assert (row["kv_tail_tokens"], row["kv_tail_tokens_effective"]) == (0, 128)
    assert row["kv_tail_groups"] == [{"id": "full@l0", "requested": 0, "effective": 128}]
    # Seven records follow the sink, at 4.5 bits a key and 4.625 a value.
    assert row["kv_k_payload_bytes"] == 7 * EXACT_PAGE / 32 * 4.5
    assert row["kv_v_payload_bytes"] == 7 * EXACT_PAGE / 32 * 4.625
    assert row["kv_sink_bytes"] == row["kv_exact_history_bytes"] == EXACT_PAGE
    # The last step holds its own four pages exact, and the tail before them.
    assert row["kv_transient_bytes"] == 4 * EXACT_PAGE
    plan = cairn("inspect", "-m", wide, *KVARN4, "-c", 1024)
    assert int(inspected(plan, "resident")) == row["kv_resident_bytes"]
    assert int(inspected(plan, "peak, at most")) >= row["kv_peak_bytes"]


def test_benchs_table_shows_the_tail_and_the_components(cairn, wide):
    text = cairn("bench", "-m", wide, *KVARN4, "-p", 200, "-r", 1, "-t", 1, "--kv-memory").stdout
    assert "cache: kvarn4\ntail of full@l0: 0 tokens requested, 128 effective" in text
    assert re.search(r"keys \| +values \| +sink \| +tail \|.* peak \|", text)
