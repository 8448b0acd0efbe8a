"""The verdicts: what broke each, and the figures beside it."""

from collections import defaultdict

VERDICTS = ("answers", "requests", "counts", "crashes", "health", "overload", "coverage", "growth")
MOST_SHOWN = 5


class Report:
    """Any thread may add a failure."""

    def __init__(self):
        self.failures = {verdict: [] for verdict in VERDICTS}
        self.figures = defaultdict(list)
        self.unjudged = set()

    def fail(self, verdict, message):
        self.failures[verdict].append(message)

    def failed(self):
        return [verdict for verdict in VERDICTS if self.failures[verdict]]

    def __str__(self):
        lines = []
        for verdict in VERDICTS:
            failures = self.failures[verdict]
            word = "FAIL" if failures else "-" if verdict in self.unjudged else "ok"
            notes = self.figures[verdict] + [f"! {text:.600}" for text in failures[:MOST_SHOWN]]
            if len(failures) > MOST_SHOWN:
                notes.append(f"! and {len(failures) - MOST_SHOWN} more")
            lines.append(f"{verdict:10}{word:6}" + f"\n{'':16}".join(notes))
        return "\n".join(lines)
