"""Which drafters the flags start, what they refuse, and what the default may cost."""

import re

import pytest


def types_of(server, query=""):
    return server.ok(f"/props{query}")["speculation"]["types"]


def context_of(server):
    return server.ok("/props")["default_generation_settings"]["n_ctx"]


@pytest.mark.parametrize(
    ("flags", "types"),
    [
        ("", ["ngram-map-k"]),
        ("--spec-type none", []),
        ("--draft-max 0", []),
        ("--spec-draft-n-max 0 -md MODEL", []),
        ("--spec-type NGRAM-Cache,ngram-simple", ["ngram-simple", "ngram-cache"]),
        ("--spec-type ngram-mod --spec-type ngram-map-k4v", ["ngram-map-k4v", "ngram-mod"]),
        ("--spec-type draft-simple,ngram-mod -md MODEL", ["ngram-mod", "draft-simple"]),
        ("-md MODEL -td 2 -cd 100 -ctkd q8_0", ["draft-simple"]),
    ],
)
def test_the_flags_choose_the_drafters(serve, generated_model, flags, types):
    model = generated_model("tiny-wide-heads")
    server = serve("-c", 256, *flags.replace("MODEL", str(model)).split())
    assert types_of(server) == types
    assert (
        re.findall(r"drafting with (.*), up to", server.log()) == [", ".join(types)][: len(types)]
    )
    assert server.ok("/slots")[0]["speculative"] == bool(types)


def test_variables_and_presets_choose_them_too(serve, generated_model, tmp_path):
    model = generated_model()
    preset = tmp_path / "models.ini"
    preset.write_text(f"[a]\nm = {model}\n[b]\nm = {model}\nspec-type = draft-simple\nmd = {model}")
    variables = {"LLAMA_ARG_SPEC_TYPE": "ngram-mod", "LLAMA_ARG_SPEC_DM_CONTROLLER": "off"}
    server = serve("--models-preset", preset, model=False, env=variables)
    assert server.ok("/props?model=a&autoload=true")["speculation"] == {
        "types": ["ngram-mod"],
        "tokens_per_step": 64,
        "controller": "off",
    }
    assert types_of(server, "?model=b&autoload=true") == ["draft-simple"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--spec-type dflash", "called draft-dflash"),
        ("--spec-type ngram", 'no type "ngram"'),
        ("--spec-type none,ngram-mod", "none cannot be combined with ngram-mod"),
        ("--draft-max 16", "--draft-max: it is now called --spec-draft-n-max"),
        ("--draft-min 1", "--draft-min: it is now called --spec-draft-n-min"),
        ("--spec-type draft-eagle3", "draft-eagle3 needs a draft model"),
        ("--spec-type draft-simple,draft-mtp -md x", "draft-simple and draft-mtp"),
        (
            "--spec-type ngram-mod -ctkd kvarn4",
            "KVarN draft cache needs a draft model, and ngram-mod",
        ),
        ("-ctvd kvarn3", "KVarN draft cache needs a draft model"),
        ("-md OTHER", "wrong vocabulary: it has"),
        ("-lcs counts.bin", "-lcs: Cairn does not support files of n-gram counts"),
        ("--spec-dm-profit-min 0.6", "from 0 to 0.5"),
        ("--spec-dm-controller fringe", "expected profit or off"),
        ("--spec-ngram-simple-size-n 0", "from 1 to 1024"),
    ],
)
def test_what_cannot_draft_is_refused_at_the_start(cairn, generated_model, flags, message):
    words = flags.replace("OTHER", str(generated_model("tiny-letter-pairs"))).split()
    result = cairn("chat", "-m", generated_model(), "-p", "a", "-n", 1, *words)
    assert result.returncode != 0 and message in result.stderr


def test_a_draft_model_with_one_other_token_is_refused(cairn, generated_model, tmp_path):
    draft = tmp_path / "draft.gguf"
    draft.write_bytes(generated_model().read_bytes().replace(b"w350", b"v350", 1))
    result = cairn("chat", "-m", generated_model(), "-md", draft, "-p", "a", "-n", 1)
    assert result.returncode != 0 and "wrong vocabulary: its token 350 is" in result.stderr


def test_commands_that_measure_never_draft(cairn, generated_model):
    result = cairn("bench", "-m", generated_model(), "--spec-type", "ngram-mod")
    assert result.returncode != 0 and "speculative decoding in this command" in result.stderr


@pytest.mark.parametrize("budget", [44, 60, 120])
def test_the_default_costs_next_to_no_context(serve, generated_model, budget):
    start = ("--memory-budget", budget)
    model = generated_model("tiny-large-state")
    most = context_of(serve(*start, "--spec-type", "none", model=model))
    assert context_of(serve(*start, model=model)) >= 0.96 * most
    named = serve(*start, "-c", most, model=model)
    assert "so the cache is" not in named.log() and context_of(named) == most


def test_a_draft_model_is_within_the_budget(serve, generated_model):
    model = generated_model("tiny-large-state")
    server = serve("--memory-budget", 100, "-md", model, model=model)
    parts = re.findall(r"(\w+) ([\d.]+) MiB", re.search(r"memory: (.*)", server.log())[1])
    plan = {name: float(mib) for name, mib in parts}
    assert sum(plan.values()) == pytest.approx(100, abs=0.5)
    assert plan["drafts"] == pytest.approx(plan["cache"], rel=0.2)


def test_the_default_stays_where_the_context_needs_a_compressed_cache(serve, generated_model):
    start = ("-c", 65536, "-np", 1, "--memory-budget", 45)
    server = serve(*start, model=generated_model("tiny-long-hybrid"))
    assert "so the cache is kvarn" in server.log()
    assert "drafting with ngram-map-k" in server.log()


def test_a_draft_model_without_room_for_the_context_is_reported(serve, generated_model):
    model = generated_model("tiny-long-hybrid")
    server = serve("-c", 65536, "--memory-budget", 56, "-md", model, model=model)
    assert re.search(r"the draft model has memory for about \d+ of 65536 tokens", server.log())
