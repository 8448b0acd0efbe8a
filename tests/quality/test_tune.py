import json
import re
import shlex
from xml.etree import ElementTree

import pytest
from seeded_text import write_text

SHAPE = ("-c", 512, "--chunks", 2, "-t", 1)


@pytest.fixture(scope="module")
def model(generated_model):
    return generated_model("tiny-wide-heads", "F16")


@pytest.fixture(scope="module")
def text_file(tmp_path_factory):
    return write_text(tmp_path_factory.mktemp("text"))


@pytest.fixture
def tune(cairn, model, tmp_path):
    """Returns the finished process and the plan."""

    def run(*arguments, model=model, plan=tmp_path / "plan.json"):
        result = cairn("tune", "-m", model, *SHAPE, "-o", plan, *arguments)
        assert result.returncode == 0, result.stderr
        return result, json.loads(plan.read_text())

    return run


def test_the_saved_plan_measures_the_same_in_perplexity_and_serves(
    cairn, serve, tune, model, text_file, tmp_path
):
    path = tmp_path / "it's a plan.json"
    result, plan = tune("-f", text_file, "--max-kld", 0.001, "--max-runs", 12, plan=path)
    assert sorted(each.suffix for each in tmp_path.iterdir()) == [".json", ".svg"]
    assert 3 <= len(re.findall(r"run \d+ of at most 12: .* left", result.stderr)) <= 12
    assert all(layer["keys"].startswith("kvarn") for layer in plan["layers"])

    command = shlex.split(result.stdout.splitlines()[-1])
    assert command == ["cairn", "serve", "-m", str(model), "--kv-plan", str(path)]
    serve(*command[4:], model=model)
    perplexity = ("perplexity", "-m", model, *SHAPE, "--kl-divergence-base", tmp_path / "base")
    cairn(*perplexity, "-f", text_file)
    output = cairn(*perplexity, "--kl-divergence", *command[4:]).stdout
    measured = re.search(r"Mean    KLD: +(\S+)", output)[1]
    assert 0 < float(measured) <= 0.001
    assert f"{plan['notes']['mean_kld']:.6f}" == measured
    assert re.search(rf"\(saved\) .* {measured} ±", result.stdout)


def test_the_models_own_text_is_the_same_however_it_is_batched(tune):
    alone, together = (tune("--max-runs", 1, "-np", count)[0].stdout for count in (1, 2))
    assert alone == together
    assert float(re.search(r"\| kvarn4.* (\S+) ±", alone)[1]) > 0


def test_the_tail_is_measured_and_saved(tune, generated_model, text_file):
    model = generated_model("tiny-qwen35", "F16")
    flags = ("-f", text_file, "--max-kld", 5)
    _, bare = tune(*flags, model=model)
    _, tailed = tune(*flags, "--kv-tail-tokens", 200, "--kv-tail-type", "f16", model=model)
    assert tailed["layers"][0] == {"keys": "q2_0", "values": "q2_0"}
    assert (tailed["tail_tokens"], tailed["tail_type"]) == (200, "f16")
    assert tailed["notes"]["mean_kld"] < bare["notes"]["mean_kld"]


def test_f16_is_saved_when_nothing_measured_passes(tune, text_file):
    result, plan = tune("-f", text_file, "--max-kld", 1e-6, "--max-runs", 1)
    assert "so the plan is f16" in result.stdout
    assert {name for layer in plan["layers"] for name in layer.values()} == {"f16"}


def test_the_chart_holds_the_models_name_as_text(tune, model, text_file, tmp_path):
    link = tmp_path / "<b>&\x01.gguf"
    link.symlink_to(model)
    tune("-f", text_file, "--max-runs", 2, model=link)
    chart = ElementTree.parse(tmp_path / "plan.svg")
    texts = [element.text for element in chart.iterfind(".//{*}text")]
    assert {"<b>& .gguf at a context of 512", "kvarn4", "limit 0.01"} <= set(texts)


def test_the_chart_replaces_only_another_chart(cairn, tune, model, text_file, tmp_path):
    flags = ("-f", text_file, "--max-runs", 1)
    chart = tmp_path / "plan.svg"
    drawing = '<svg xmlns="http://www.w3.org/2000/svg"><circle r="4"/></svg>'
    chart.write_text(drawing)
    result = cairn("tune", "-m", model, *SHAPE, *flags, "-o", tmp_path / "plan.json")
    assert result.returncode == 1
    assert f"{chart} exists and is not a chart" in result.stderr
    assert chart.read_text() == drawing

    chart.unlink()
    tune(*flags)
    tune(*flags, "--max-kld", 0.5)
    assert "limit 0.5" in chart.read_text()


def test_what_cannot_be_tuned_is_refused_before_any_run(
    cairn, model, generated_model, text_file, tmp_path
):
    def refusal(*arguments, model=model, plan=tmp_path / "plan.json"):
        result = cairn("tune", "-m", model, "-o", plan, *arguments)
        assert result.returncode == 1
        (line,) = result.stderr.splitlines()
        return line

    assert "give -c 512 or more" in refusal("-c", 256)
    assert "or a shorter tail" in refusal("-c", 1024, "--kv-tail-tokens", 1024)
    assert "one chunk takes 4096" in refusal("-c", 4096, "-f", text_file)
    assert "nothing to tune" in refusal(model=generated_model("tiny-qwen2"))
    assert "--max-kld" in refusal("--max-kld", 0)
    assert "is not a cache plan" in refusal(plan=text_file)
    assert list(tmp_path.iterdir()) == []
