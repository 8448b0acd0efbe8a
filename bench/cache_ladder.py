"""Measures each cache setting's bytes, KL divergence and speed, for docs/kv-cache.md.

Results are kept in a folder, so that an interrupted run goes on where it stopped. Use a new folder
for another model, text or build.
"""

import argparse
import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from ladder_plot import Point, plot
from programs import CAIRN, Argument, output_of, table

TAILS = (0, 128, 1024, 2048)


@dataclass(frozen=True)
class Setting:
    cache: str
    tail: int
    variant: str = ""  # "sink", or "published" for that encoder.

    def plan(self) -> dict[str, object]:
        variants: dict[str, dict[str, object]] = {
            "sink": {"sink": True},
            "published": {"encoder": "published"},
        }
        return {
            "format": "cairn-cache-plan",
            "version": 1,
            "layers": [{"keys": self.cache, "values": self.cache}],
            "tail_tokens": self.tail,
            **variants.get(self.variant, {}),
        }


def settings() -> list[Setting]:
    found = [Setting("f16", 0)]
    found += [Setting(f"kvarn{bits}", 128) for bits in (8, 6, 5)]
    # KVarN's tail is at least 128.
    found += [Setting(f"kvarn{bits}", tail) for bits in (4, 3, 2) for tail in TAILS[1:]]
    found += [Setting("q8_0", 0), Setting("q8_0", 128)]
    found += [Setting("q4_0", tail) for tail in TAILS]
    found += [Setting("q3_0", 0), Setting("q3_0", 128)]
    found += [Setting(cache, 128, "sink") for cache in ("q4_0", "q3_0")]
    return found + [Setting(cache, 128, "published") for cache in ("kvarn4", "kvarn3", "kvarn2")]


def measure(setting: Setting, options: argparse.Namespace) -> dict[str, float]:
    name = f"{setting.cache}-{setting.tail}{setting.variant}"
    result_path: Path = options.folder / f"{name}.json"
    if not result_path.exists():
        print(name, file=sys.stderr)
        plan_path = options.folder / f"{name}.plan"
        plan_path.write_text(json.dumps(setting.plan()))
        flags: list[Argument] = ["-m", options.model, "--kv-plan", plan_path]
        base = ("--kl-divergence-base", options.folder / "base.kld", "--kl-divergence")
        report = output_of(CAIRN, "perplexity", *flags, *base)
        mean, error = re.findall(r"Mean +KLD: +(\S+) ± +(\S+)", report)[0]
        result = {"mean": float(mean), "error": float(error)}
        result["worst"] = float(re.findall(r"99\.9% +KLD: +(\S+)", report)[0])
        if not setting.variant:
            test = ("-p", 0, "-n", 32, "-d", options.context - 32, "-r", 3, "-o", "json")
            row = json.loads(output_of(CAIRN, "bench", *flags, *test))[0]
            result |= {"bytes": row["kv_resident_bytes"], "speed": row["avg_ts"]}
        result_path.write_text(json.dumps(result))
    saved: dict[str, float] = json.loads(result_path.read_text())
    return saved


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a trained model with 16-bit weights")
    parser.add_argument("text", type=Path)
    parser.add_argument("folder", type=Path, help="for the results and ladder.svg")
    parser.add_argument("--context", type=int, default=4096)
    parser.add_argument("--chunks", type=int, default=2)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    base = options.folder / "base.kld"
    if not base.exists():
        text = ("-f", options.text, "-c", options.context, "--chunks", options.chunks)
        output_of(CAIRN, "perplexity", "-m", options.model, *text, "--kl-divergence-base", base)

    rows = [["Cache", "Tail", "MiB", "Mean KLD", "±", "99.9% KLD", "Decode, t/s"]]
    points = []
    for setting in settings():
        result = measure(setting, options)
        mib = result.get("bytes", 0) / 2**20
        divergences = [f"{result[key]:.5f}" for key in ("mean", "error", "worst")]
        size, speed = (f"{mib:.1f}", f"{result['speed']:.0f}") if mib else ("", "")
        name = f"{setting.cache} {setting.variant}".strip()
        rows.append([name, str(setting.tail), size, *divergences, speed])
        if mib and setting.cache != "f16":
            points.append(Point(setting.cache, setting.tail, mib, result["mean"]))
    (options.folder / "ladder.svg").write_text(plot(points))
    print(table(rows))


if __name__ == "__main__":
    main()
