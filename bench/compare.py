"""Times Cairn beside its peers and prints the table for docs/performance.md.

Programs take turns within each round, so that a change in the machine's speed hits all alike.
Each figure is the median of the rounds, and a peer's is that of its best flags.
"""

import argparse
import re
import statistics
import sys
from collections import defaultdict
from pathlib import Path

import programs
from programs import BUILD, Program, Workload, output_of


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--llama", help="llama.cpp's llama-bench, built for this machine")
    add("--ik", help="ik_llama.cpp's llama-bench; --depth needs llama-sweep-bench beside it")
    add("--llama-flags", action="append", help="one choice of flags to try (default: all usual)")
    add("--ik-flags", action="append", help="the same for ik_llama.cpp")
    add("--model", type=Path, action="append", help="a GGUF file in place of generated models")
    add(
        "--shapes",
        nargs="+",
        default=["qwen3-0.6b", "qwen3.5-0.8b"],
        help="of generated models; qwen3-30b-a3b-4l has experts",
    )
    add("--types", nargs="+", default=["Q4_K_M"], help="of their weights")
    add("--caches", nargs="+", default=["f16"], help="Cairn's cache types")
    add("--llama-caches", nargs="+", default=["f16"])
    add("--ik-caches", nargs="+", default=["f16"])
    add("--prompt", type=int, default=512, help="tokens to read; 0 for no test")
    add("--generate", type=int, default=32, help="tokens to generate; 0 for no test")
    add("--depth", type=int, default=0)
    add("--threads", type=int, default=2)
    add("--rounds", type=int, default=3)
    add("--cpu-isa", help="Cairn's instruction set; build the peers to match")
    return parser.parse_args()


def generated_model(shape: str, weight_type: str) -> Path:
    """Random weights in a real model's shape, which is all that speed depends on."""
    path = BUILD / "bench" / f"{shape}-{weight_type}.gguf"
    if not path.exists():
        output_of(BUILD / "tests" / "generate_model", shape, weight_type, path)
    return path


def has_experts(model: Path) -> bool:
    """Their names give the active parameters, as in A3B. A token reads only part of the file."""
    return re.search(r"-a\d+b", model.stem, re.IGNORECASE) is not None


def contenders(options: argparse.Namespace) -> list[Program]:
    found = [programs.cairn(cache, options.cpu_isa) for cache in options.caches]
    for cache in options.ik_caches if options.ik else []:
        found += programs.ik_llama_cpp(options.ik, cache, options.ik_flags)
    for cache in options.llama_caches if options.llama else []:
        found += programs.llama_cpp(options.llama, cache, options.llama_flags)
    return found


class Comparison:
    def __init__(self, entrants: list[Program], rounds: int) -> None:
        self.entrants = entrants
        self.rounds = rounds
        self.columns: dict[str, list[Program]] = defaultdict(list)
        for program in entrants:
            self.columns[f"{program.name}, {program.cache}"].append(program)
        self.versions: dict[str, str] = {}
        self.read_rates: list[float] = []

    def heading(self) -> list[str]:
        return ["Model", "Test", *self.columns, "Best Cairn / best peer", "File read, GB/s"]

    def rows(self, work: Workload) -> list[list[str]]:
        samples: dict[tuple[str, Program], list[float]] = defaultdict(list)
        for _ in range(self.rounds):
            self.read_rates.append(float(output_of(BUILD / "bench" / "read_rate", work.threads)))
            for program in self.entrants:
                speeds, self.versions[program.name] = program.run(work)
                print(
                    work.model.stem,
                    program.name,
                    program.cache,
                    program.flags,
                    *speeds,
                    file=sys.stderr,
                )
                for test, speed in zip(work.tests(), speeds, strict=True):
                    samples[test, program].append(speed)
        return [
            self.row(work, test, {p: statistics.median(samples[test, p]) for p in self.entrants})
            for test in work.tests()
        ]

    def row(self, work: Workload, test: str, speeds: dict[Program, float]) -> list[str]:
        best = [max(column, key=speeds.__getitem__) for column in self.columns.values()]
        ours = max(speeds[program] for program in best if program.name == "Cairn")
        theirs = [speeds[program] for program in best if program.name != "Cairn"]
        file_rate = ours * work.model.stat().st_size / 1e9
        reads_file = test.startswith("tg") and not work.depth and not has_experts(work.model)
        return [
            work.model.stem,
            test,
            *(f"{speeds[p]:.1f}" + (f" (`{p.flags}`)" if p.flags else "") for p in best),
            f"{ours / max(theirs):.2f}" if theirs else "",
            f"{file_rate:.1f}" if reads_file else "",
        ]

    def footing(self) -> str:
        versions = "; ".join(" ".join(pair).strip() for pair in self.versions.items())
        return (
            f"Tokens a second, medians of {self.rounds} rounds. {versions}. "
            f"Memory reads at {statistics.median(self.read_rates) / 1e9:.1f} GB/s."
        )


def main() -> None:
    options = parse_arguments()
    models = options.model or [
        generated_model(shape, kind) for shape in options.shapes for kind in options.types
    ]
    comparison = Comparison(contenders(options), options.rounds)
    rows = [comparison.heading()]
    for model in models:
        work = Workload(model, options.threads, options.prompt, options.generate, options.depth)
        rows += comparison.rows(work)
    print(programs.table(rows, text_columns=2), "", comparison.footing(), sep="\n")


if __name__ == "__main__":
    main()
