"""The commands on a real Vulkan driver, and on a machine with no GPU."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from deciding import Decider, jsonl, row

MODEL = "tiny-wide-heads"
LAYERS = 3  # With the logits.
PROMPT = [7 * index % 251 for index in range(300)]


def complete(server):
    body = {"prompt": PROMPT, "n_predict": 6, "n_probs": 1, "temperature": 0, "ignore_eos": True}
    reply = server.ok("/completion", body)
    return reply["timings"], reply["completion_probabilities"][0]


def test_devices_are_listed_quietly(cairn, lavapipe):
    result = cairn("serve", "--list-devices", env=lavapipe)
    assert re.search(r"Vulkan0: llvmpipe.* MiB free\), software\n", result.stdout)
    none = cairn("--list-devices", env=lavapipe | {"VK_DRIVER_FILES": "/missing.json"})
    assert none.stdout == "Available devices:\n  (none)\n"
    assert (result.stderr, none.stderr, none.returncode) == ("", "", 0)


def test_without_a_gpu_a_number_of_layers_only_warns_but_a_name_is_an_error(
    serve, cairn, generated_model
):
    server = serve("-ngl", 99, "-ts", "1,1", "-sm", "none", "-mg", 1)
    assert server.ok("/props")["placement"]["devices"] == []
    assert "no GPU was found" in server.log()
    result = cairn("inspect", "-m", generated_model(), "--device", "CUDA0")
    assert result.returncode == 1 and 'no device "CUDA0"' in result.stderr


def test_a_cpu_run_loads_no_driver(serve, lavapipe):
    server = serve("-ngl", 0, env=lavapipe)
    complete(server)
    assert "vulkan_lvp" not in Path(f"/proc/{server.process.pid}/maps").read_text()


def test_auto_skips_a_software_device_unless_it_is_named(cairn, generated_model, lavapipe):
    def inspect(*flags):
        result = cairn("inspect", "-m", generated_model(MODEL), *flags, env=lavapipe)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    def host_weights(text):
        return int(re.search(r"for weights +\| +(\d+)", text)[1])

    on_cpu, named = inspect(), inspect("-dev", "Vulkan0", "-fitt", 0)
    assert "everything on the CPU" in on_cpu and f"{LAYERS} of {LAYERS} layers on Vulkan0" in named
    assert host_weights(named) < host_weights(on_cpu) / 4
    assert "no layer fits" in inspect("-dev", "Vulkan0", "-fitt", "1000T")
    assert "1024 tokens requested" in inspect("-ngl", 2, "-ctk", "kvarn4", "-ctv", "kvarn4")


def test_the_devices_tail_gives_way_to_the_hosts_budget(cairn, generated_model, lavapipe):
    flags = ("-m", generated_model(MODEL), "-c", 8192, "-ctk", "kvarn4", "-ctv", "kvarn4")
    inspect = ("inspect", *flags, "-ngl", "all", "--memory-budget")
    needed = re.search(r"raise --memory-budget to (\d+)", cairn(*inspect, 1, env=lavapipe).stderr)
    result = cairn(*inspect, int(needed[1]) - 2, env=lavapipe)
    assert result.returncode == 0 and "128 effective" in result.stdout, result.stderr


def test_the_devices_tail_leaves_windows_compressed(cairn, generated_model, lavapipe):
    def tails(*flags):
        model = ("-m", generated_model("tiny-long-window"), "-c", 4096, "-ngl", "all")
        result = cairn("inspect", *model, "-ctk", "kvarn4", "-ctv", "kvarn4", *flags, env=lavapipe)
        return re.findall(r"(full|swa)@l\d+: \d+ tokens requested, (\d+) effective", result.stdout)

    assert tails() == [("full", "1024"), ("swa", "256")]
    blocks = ("--cache-type-k-swa", "q8_0", "--cache-type-v-swa", "q8_0")
    assert tails(*blocks) == [("full", "1024"), ("swa", "0")]


def test_a_device_serves_from_the_cache_and_the_disk_and_speculates(
    serve, generated_model, lavapipe, tmp_path
):
    model = generated_model(MODEL)
    cache = ("-c", 512, "-ctk", "kvarn4", "-ctv", "kvarn4", "--kv-tail-tokens", 128)
    drafts = ("-md", model, "--spec-dm-controller", "off")
    flags = (*cache, *drafts, "-ngl", "all", "--cache-dir", tmp_path / "cache")
    expected = complete(serve(*cache, model=model))[1]

    def reused(server):
        timings, first = complete(server)
        assert first["id"] == expected["id"]
        assert first["logprob"] == pytest.approx(expected["logprob"], abs=0.1)
        assert timings["draft_n_accepted"] > 0
        return timings["cache_n"]

    server = serve(*flags, model=model, env=lavapipe)
    placement = server.ok("/props")["placement"]
    assert (placement["n_gpu_layers"], placement["devices"][0]["name"]) == (LAYERS, "Vulkan0")
    assert f"{LAYERS} of {LAYERS} layers on Vulkan0" in server.log()
    assert reused(server) == 0
    assert reused(server) > 256
    server.process.terminate()
    assert server.process.wait(timeout=60) == 0, server.log()
    assert reused(serve(*flags, model=model, env=lavapipe)) > 256


def test_a_routers_models_load_onto_one_device_and_answer_at_once(
    serve, generated_model, lavapipe, tmp_path
):
    settings = {"all": "ngl = all", "fitted": "device = Vulkan0", "part": "ngl = 2", "cpu": ""}
    presets = tmp_path / "models.ini"
    presets.write_text(
        "".join(
            f"[{name}]\nmodel = {generated_model(MODEL)}\n{line}\n"
            for name, line in settings.items()
        )
    )
    server = serve("--models-preset", presets, "-c", 512, "-fitt", 0, model=False, env=lavapipe)

    def ask(name):
        body = {"model": name, "prompt": "hi", "n_predict": 8, "ignore_eos": True}
        assert server.ok("/completion", body)["tokens_predicted"] == 8
        return server.ok(f"/props?model={name}")["placement"]["n_gpu_layers"]

    with ThreadPoolExecutor(len(settings)) as threads:
        assert list(threads.map(ask, settings)) == [LAYERS, LAYERS, 2, 0]


def test_decisions_on_a_device_agree_and_say_where_they_ran(
    cairn, generated_model, lavapipe, tmp_path
):
    decide = Decider(
        lambda *arguments, **more: cairn(*arguments, env=lavapipe, **more),
        generated_model(MODEL),
        tmp_path,
    )
    rows = jsonl([row("a"), row("b", question="Is it new?")])
    on_cpu, split = decide.results(rows, "-ngl", 0), decide.results(rows, "-ngl", 2)
    assert [results[0]["model"]["n_gpu_layers"] for results in (on_cpu, split)] == [0, 2]
    assert "Vulkan0" in split[0]["model"]["device"]
    for expected, found in zip(on_cpu, split, strict=True):
        assert found["option_logits"] == pytest.approx(expected["option_logits"], abs=0.15)
        assert found["option_logits"] != expected["option_logits"]


def test_bench_reports_the_placement_and_the_devices_bytes(cairn, generated_model, lavapipe):
    def bench(*flags):
        tests = ("-p", 0, "-n", 2, "-r", 1, "-o", "json", "--kv-memory")
        result = cairn("bench", "-m", generated_model(MODEL), *tests, *flags, env=lavapipe)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)[0]

    whole, no_cache = bench("-ngl", 99), bench("-ngl", 99, "-nkvo")
    assert (whole["n_gpu_layers"], whole["devices"]) == (LAYERS, "Vulkan0")
    assert whole["device_cache_bytes"] >= whole["kv_resident_bytes"] > 0
    assert whole["device_peak_bytes"] > whole["device_resident_bytes"] > whole["device_cache_bytes"]
    assert (no_cache["no_kv_offload"], no_cache["device_cache_bytes"]) == (True, 0)


def test_a_device_that_refuses_a_buffers_size_gives_an_error_or_a_smaller_fit(
    cairn, generated_model, lavapipe
):
    # The driver still says that all its memory is free.
    small = lavapipe | {"GGML_VK_FORCE_MAX_BUFFER_SIZE": 4096}
    bench = ("bench", "-m", generated_model(MODEL), "-p", 0, "-n", 2, "-r", 1, "-o", "json")
    fixed = cairn(*bench, "-ngl", "all", env=small)
    assert fixed.returncode == 1 and re.search("^error: .*Vulkan0", fixed.stderr, re.MULTILINE)
    fitted = cairn(*bench, "-dev", "Vulkan0", "-fitt", 0, env=small)
    assert json.loads(fitted.stdout)[0]["n_gpu_layers"] < LAYERS, fitted.stderr
