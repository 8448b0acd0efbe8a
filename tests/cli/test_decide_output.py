"""What `cairn decide` says when it cannot write its results."""

from deciding import Decider, jsonl, row


def test_an_output_in_a_missing_folder_points_to_its_path(cairn, generated_model, tmp_path):
    decide = Decider(cairn, generated_model("tiny-qwen35"), tmp_path)
    decide.output = tmp_path / "absent" / "results.jsonl"
    cause = f"cannot write {decide.output}: No such file or directory; check the path"
    assert cause in decide.error(jsonl([row("only")]))
