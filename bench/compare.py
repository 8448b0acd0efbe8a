"""Times Cairn beside its peers and prints the table for docs/performance.md.

Programs take turns within each round, so that a change in the machine's speed hits all alike.
Each figure is the median of the rounds, and a peer's is that of its best flags.
"""

import argparse
import statistics
import sys
from collections import defaultdict
from pathlib import Path

import programs
from programs import BUILD, Program, Test, output_of

SHAPES = ("qwen3-0.6b", "qwen3.5-0.8b")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama", help="llama.cpp's llama-bench, built for this machine")
    parser.add_argument("--ik", help="ik_llama.cpp's llama-bench, built for this machine")
    parser.add_argument("--model", type=Path, action="append", help="a GGUF file to time")
    parser.add_argument("--shapes", nargs="+", default=SHAPES, help="of generated models")
    parser.add_argument("--types", nargs="+", default=["Q4_K_M"], help="of generated models")
    parser.add_argument("--prompt", type=int, default=512, help="tokens to read; 0 for no test")
    parser.add_argument("--generate", type=int, default=64, help="tokens; 0 for no test")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu-isa", help="Cairn's instruction set; build the peers to match")
    return parser.parse_args()


def generated_model(shape: str, weight_type: str) -> Path:
    """Random weights in a real model's shape, which is all that speed depends on."""
    path = BUILD / "bench" / f"{shape}-{weight_type}.gguf"
    if not path.exists():
        output_of(BUILD / "tests" / "generate_model", shape, weight_type, path)
    return path


class Comparison:
    def __init__(self, contenders: list[Program], threads: int, rounds: int) -> None:
        self.contenders = contenders
        self.names = list(dict.fromkeys(program.name for program in contenders))
        self.threads = threads
        self.rounds = rounds
        self.versions: dict[str, str] = {}
        self.read_rates: list[float] = []

    def heading(self) -> str:
        cells = ["Model", "Test", *self.names, "Ratio to the best peer", "Share of read rate"]
        return f"| {' | '.join(cells)} |\n|{'---|' * 2}{'--:|' * (len(cells) - 2)}"

    def rows(self, model: Path, tests: list[Test]) -> list[str]:
        samples: dict[tuple[Test, Program], list[float]] = defaultdict(list)
        for index in range(self.rounds):
            print(f"{model.name}: round {index + 1} of {self.rounds}", file=sys.stderr)
            rate = output_of(BUILD / "bench" / "read_rate", str(self.threads))
            self.read_rates.append(float(rate))
            for program in self.contenders:
                results = programs.run_tests(program, model, self.threads, tests)
                for test, result in zip(tests, results, strict=True):
                    samples[test, program].append(result.tokens_per_second)
                    self.versions[program.name] = result.version
        return [
            self.row(model, test, {p: statistics.median(samples[test, p]) for p in self.contenders})
            for test in tests
        ]

    def row(self, model: Path, test: Test, speeds: dict[Program, float]) -> str:
        best = [
            max((p for p in speeds if p.name == name), key=speeds.__getitem__)
            for name in self.names
        ]
        ours, *theirs = (speeds[program] for program in best)
        read_rate = statistics.median(self.read_rates[-self.rounds :])
        cells = [model.stem, str(test)]
        cells += [f"{speeds[p]:.1f}" + (f" (`{p.flags}`)" if p.flags else "") for p in best]
        cells.append(f"{ours / max(theirs):.2f}" if theirs else "")
        cells.append(f"{ours * model.stat().st_size / read_rate:.0%}" if test.generated else "")
        return f"| {' | '.join(cells)} |"

    def footing(self) -> str:
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        return (
            f"Tokens a second on {self.threads} threads, medians of {self.rounds} rounds. "
            f"Memory read rate: {statistics.median(self.read_rates) / 1e9:.1f} GB/s. {versions}."
        )


def main() -> None:
    options = parse_arguments()
    contenders = [programs.cairn(f"--cpu-isa {options.cpu_isa}" if options.cpu_isa else "")]
    contenders += programs.ik_llama_cpp(options.ik) if options.ik else []
    contenders += programs.llama_cpp(options.llama) if options.llama else []
    models = options.model or [
        generated_model(shape, kind) for shape in options.shapes for kind in options.types
    ]
    tests = [Test(prompt=options.prompt), Test(generated=options.generate)]
    tests = [test for test in tests if test.prompt or test.generated]

    comparison = Comparison(contenders, options.threads, options.rounds)
    rows = [row for model in models for row in comparison.rows(model, tests)]
    print(comparison.heading(), *rows, "", comparison.footing(), sep="\n")


if __name__ == "__main__":
    main()
