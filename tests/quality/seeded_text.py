import random

WORDS = ["the", "a", "stone", "path", "hill", "marks", "north", "cairn", "rain", "café", "mist"]


def write_text(folder):
    """The path of a new file of about 4,000 bytes of seeded words, in lines."""
    choose = random.Random(1).choices
    path = folder / "text.txt"
    path.write_text("".join(" ".join(choose(WORDS, k=10)) + ".\n" for _ in range(80)), "utf-8")
    return path
