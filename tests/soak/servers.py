"""The servers under load, and the one that gives the cold answers."""

import signal
import subprocess
from dataclasses import dataclass, field

from running_server import RunningServer
from scripted_model import FORMS

CONTEXT = 1024
SLOTS = 4
MOST_REQUESTS = 12
LARGEST_BODY = 128 * 1024
CLIENT_TIMEOUT = 3  # Seconds for which a server waits on a client.

# A shape, a cache type and a template each. The xml template opens the reasoning itself.
MODELS = {
    "dense": ("tiny-llama", "f16", "json"),
    "hybrid": ("tiny-qwen35", "q8_0", "xml"),
    "kvarn": ("tiny-wide-heads", "kvarn4", "json"),
    "window": ("tiny-gemma3", "f16", "json"),
    "resident": ("tiny-long-hybrid", "kvarn4", "xml"),
}
SWAPPED = ("dense", "hybrid", "kvarn", "window")
# Each leaves a model's cache room for only a few conversations.
BUDGETS = {"single": "34.5M", "router": "42M"}


@dataclass
class Target:
    """A server under load."""

    name: str
    server: RunningServer
    models: tuple[str, ...]
    slot_files: set[str] = field(default_factory=set)

    @property
    def swaps(self):
        return len(self.models) > 1


class Servers:
    """A router that swaps models, and a single model that stays, so that it would show a leak
    which unloading frees. `cold` serves the same models with no cache, draft or neighbour."""

    def __init__(self, cairn, generated_model, environment, folder):
        self._cairn = cairn
        self._generated_model = generated_model
        self._environment = environment
        self._folder = folder
        self.all = {}

    def __enter__(self):
        try:
            self.targets = [self._start_single(), self._start_router()]
            alone = ("--no-cache-prompt", "--spec-type", "none", "-np", 1, "--models-max", 0)
            self.cold = self._start("cold", "--models-preset", self._preset("cold", MODELS), *alone)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for server in self.all.values():
            server.stop()

    def shut_down(self):
        """The exit status of each after SIGTERM, or None if it hangs."""
        statuses = {}
        for name, server in self.all.items():
            server.process.send_signal(signal.SIGTERM)
            try:
                statuses[name] = server.process.wait(server.timeout)
            except subprocess.TimeoutExpired:
                statuses[name] = None
        return statuses

    def _start_single(self):
        settings = self._settings_of("resident") | {"alias": "resident"}
        flags = [word for key, value in settings.items() for word in (f"--{key}", value)]
        return Target("single", self._start_strained("single", *flags), ("resident",))

    def _start_router(self):
        preset = self._preset("router", SWAPPED)
        server = self._start_strained("router", "--models-preset", preset, "--models-max", 2)
        return Target("router", server, SWAPPED)

    def _settings_of(self, model):
        shape, cache_type, template = MODELS[model]
        return {
            "model": self._generated_model(shape),
            "cache-type-k": cache_type,
            "cache-type-v": cache_type,
            "chat-template-file": FORMS / f"{template}.jinja",
        }

    def _preset(self, name, models):
        # Unloading then cuts requests off at once.
        lines = ["[*]", "stop-timeout = 0"]
        for model in models:
            lines.append(f"[{model}]")
            lines += [f"{key} = {value}" for key, value in self._settings_of(model).items()]
        path = self._folder / f"{name}.ini"
        path.write_text("\n".join(lines))
        return path

    def _start_strained(self, name, *flags):
        slot_folder = self._folder / f"{name}-slots"
        slot_folder.mkdir()
        return self._start(
            name,
            *flags,
            *("--memory-budget", BUDGETS[name], "-np", SLOTS, "-ub", 128),
            *("--spec-type", "ngram-map-k", "--metrics", "--sse-ping-interval", 0.5),
            *("--cache-dir", self._folder / f"{name}-states", "--cache-disk", "32M"),
            *("--slot-save-path", slot_folder),
            *("--max-requests", MOST_REQUESTS, "--max-body-size", f"{LARGEST_BODY // 1024}K"),
            *("--timeout", CLIENT_TIMEOUT, "--idle-timeout", CLIENT_TIMEOUT),
        )

    def _start(self, name, *flags):
        command = [self._cairn, "serve", "--port", 0, "-t", 1, "-c", CONTEXT, *flags]
        log_path = self._folder / f"{name}.log"
        self.all[name] = RunningServer(list(map(str, command)), self._environment, log_path)
        return self.all[name]
