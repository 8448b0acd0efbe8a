"""Preset files: the forms that load, and what is said of those that do not."""

import pytest

CLEAN = "version = 1\n[*]\nctx-size = 300\n[Café 7B]\nmodel = {path}\ntemp = 0.25\n"


def encoded(text, form):
    match form:
        case "crlf and a mark":
            return text.replace("\n", "\r\n").encode("utf-8-sig")
        case "utf-16":
            return text.encode("utf-16")
        case "no version":
            return text.removeprefix("version = 1\n").rstrip().encode()
        case "other keys":
            text = text.replace("version", "Version").replace("ctx-size", "Llama_Arg_Ctx_Size")
            return text.replace("model =", "M=").replace("temp =", "--TEMP =").encode()
        case "comments and blanks":
            text = text.replace(" = ", "\u00a0= \u00a0")
            return text.replace("\n", " \t; why\n\n  # more\n\t").encode()
    return text.encode()


@pytest.mark.parametrize(
    "form",
    ["clean", "crlf and a mark", "utf-16", "no version", "other keys", "comments and blanks"],
)
def test_an_ordinary_file_reads_like_a_clean_one(serve, generated_model, tmp_path, form):
    preset = tmp_path / "models.ini"
    preset.write_bytes(encoded(CLEAN.format(path=generated_model()), form))
    server = serve("--models-preset", preset, model=False)
    assert [model["id"] for model in server.ok("/v1/models")["data"]] == ["Café 7B"]
    props = server.ok("/props?model=Caf%C3%A9%207B&autoload=true")
    settings = props["default_generation_settings"]
    assert (settings["n_ctx"], settings["params"]["temperature"]) == (300, 0.25)


@pytest.mark.parametrize(
    "text, message",
    [
        ("[a]\r\nm = x\r\n\r\ncolour = red", 'line 4: unknown key "colour"'),
        ("[a]\nm = x\nc = many", "line 3: c: expected a whole number"),
        ("[*]\nc = many\n[a]\nm = x\nc = 1", "line 2: c: expected a whole number"),
        ("[a]\nm = x\nstop-timeout = -1", "line 3: stop-timeout: expected a whole number"),
        ("[a]\nm = x\nmmproj = y", "line 3: mmproj: Cairn does not support images"),
        ("[a]\nm = x\njinja", "line 3: expected KEY = VALUE"),
        ("\n[a\nm = x", "line 2: expected [NAME]"),
        ("[a]\nm = x\n[a]", 'line 3: the section "a" is already at'),
        pytest.param("[a]" + "\nc = 1" * 513, "line 514: a section may have at most", id="lines"),
        pytest.param(
            "".join(f"[{n}]\n" for n in range(4097)),
            "line 4097: a preset file may have at most",
            id="sections",
        ),
        ("c = 1", 'line 1: "c" is in no section'),
        ("version = 2", 'line 1: this release reads presets of version 1, not "2"'),
        ("\n[a]\nc = 1", 'line 2: "a" is not in --models-dir'),
        ("[*]\nLLAMA_API_KEY = k", "line 2: --api-key is for the whole server"),
        ("[*]\nmemory-budget = 1G", "line 2: --memory-budget is for the whole server"),
        ("[*]\nm = x\n[a]\n[b]\nalias = a", 'line 4: the alias "a" is taken'),
        ("[*]\nm = x\nload-on-startup = 1\n[a]\n[b]", "line 5: more models have load-on-startup"),
    ],
)
def test_a_fault_stops_the_start_and_names_its_line(cairn, tmp_path, text, message):
    preset = tmp_path / "models.ini"
    preset.write_bytes(text.encode())
    result = cairn("serve", "--port", 0, "--models-preset", preset, "--models-max", 1, timeout=30)
    assert result.returncode != 0
    assert f"{preset}, {message}" in result.stderr


def test_what_a_preset_cannot_mean_is_warned_of(serve, tmp_path):
    preset = tmp_path / "models.ini"
    preset.write_text("[a]\nm = x\nport = 1\nsamplers = top_k;top_p")
    log = serve("--models-preset", preset, model=False).log()
    assert "line 3: --port is for the whole server, and is ignored" in log
    assert "line 4: ';' starts a comment" in log


def test_a_section_named_as_a_repository_downloads_nothing(serve, tmp_path):
    preset = tmp_path / "models.ini"
    preset.write_text("[acme/Tiny:Q8_0]\nc = 100")
    server = serve("--models-preset", preset, model=False, env={"HOME": tmp_path})
    status, reply = server.request("/props?model=acme/Tiny:Q8_0&autoload=true")
    assert status == 500
    assert "acme/Tiny:Q8_0 is not downloaded" in reply["error"]["message"]


def test_one_model_and_several_cannot_be_combined(cairn, tmp_path):
    result = cairn("serve", "-m", "a.gguf", "--models-dir", tmp_path, timeout=30)
    assert "--models-dir cannot be combined with -m" in result.stderr
