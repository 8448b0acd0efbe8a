"""Fixtures for the black-box tests, which run the built programs as a user would."""

import functools
import os
import subprocess
from pathlib import Path

import pytest
from running_server import RunningServer, timeout_in

pytest_plugins = ["sanitizer_reports"]

BUILD = Path(__file__).resolve().parent.parent / "build"
CAIRN = BUILD / os.environ.get("CAIRN_SANITIZER", "") / "bin" / "cairn"
TRAINED_REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"

# Tests compare bits and bound memory, so no program that they start may find a GPU.
os.environ.update(GGML_DISABLE_VULKAN="1", CUDA_VISIBLE_DEVICES="-1")


def clean_environment(extra=None):
    """This process's environment without the variables that stand in for flags.

    A value of None in `extra` removes its variable.
    """
    kept = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
    return {name: str(value) for name, value in (kept | (extra or {})).items() if value is not None}


@pytest.fixture(scope="session")
def lavapipe():
    """The `env` in which Mesa's software Vulkan device is the only one, Vulkan0."""
    return {
        "GGML_DISABLE_VULKAN": None,
        "GGML_VK_VISIBLE_DEVICES": "0",
        "VK_DRIVER_FILES": BUILD.parent / ".env/check/share/vulkan/icd.d",
    }


@pytest.fixture(scope="session")
def cairn():
    """Runs `cairn ARGUMENTS...` to its end, with `env` added to the environment."""

    def run(*arguments, env=None, input="", timeout=None):
        environment = clean_environment(env)
        return subprocess.run(
            [CAIRN, *map(str, arguments)],
            env=environment,
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout or timeout_in(environment),
        )

    return run


@pytest.fixture(scope="session")
def generated_model(tmp_path_factory):
    """The path of a model with random weights, in a shape that generate_model knows."""
    folder = tmp_path_factory.mktemp("generated")

    @functools.cache
    def generate(shape="tiny-llama", weights="Q8_0"):
        path = folder / f"{shape}-{weights}.gguf"
        subprocess.run([BUILD / "tests" / "generate_model", shape, weights, path], check=True)
        return path

    return generate


@pytest.fixture(scope="session")
def trained_model(cairn):
    """The path of a small trained model, which is downloaded once into the user's cache."""
    result = cairn("pull", TRAINED_REPOSITORY, timeout=1800)
    if result.returncode != 0 and "error: cannot get " in result.stderr:
        pytest.skip(f"{TRAINED_REPOSITORY} cannot be downloaded: {result.stderr.strip()}")
    assert result.returncode == 0, result.stderr
    return Path(result.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def serve(generated_model, tmp_path_factory):
    """Starts `cairn serve ARGUMENTS...` on a free port, until the end of the test's module.

    With `model=False` it gives no -m.
    """
    servers = []

    def start(*arguments, model=None, env=None):
        source = [] if model is False else ["-m", model or generated_model()]
        flags = [*source, "--port", 0, "-t", 1, *arguments]
        log_path = tmp_path_factory.mktemp("server") / "log"
        servers.append(
            RunningServer([CAIRN, "serve", *map(str, flags)], clean_environment(env), log_path)
        )
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture(scope="module")
def server(serve):
    """A server of the tiny llama model, with a context of 256 tokens."""
    return serve("-c", 256)
