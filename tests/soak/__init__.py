"""Many clients, good and bad, against servers that must stay right; see docs/testing.md."""
