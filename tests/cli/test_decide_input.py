"""`cairn decide` reads ordinary files as clean ones, and names what is wrong with others."""

import csv
import io

import pytest
from deciding import OPTIONS, Decider, answers, jsonl, read_results, row

STATES = {"t1": 'Café 😀; "hot", wet\n\nand\tloud', "t2": "Fine"}
QUESTIONS = {"urgent": "Urgent?", "wet": "Wet?"}
ROWS = [
    row(f"{state_id}:{question_id}", state, question)
    for state_id, state in STATES.items()
    for question_id, question in QUESTIONS.items()
]
QUESTION_LINES = jsonl({"id": n, "question": q, "options": OPTIONS} for n, q in QUESTIONS.items())
SAVINGS = {
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: f"\n \n{text}\n\t\n".encode(),
    "no last line break": lambda text: text.rstrip().encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian UTF-16": lambda text: ("\ufeff" + text).encode("utf-16-be"),
}


def table(header=("id", "state"), above=(), between=(), **dialect):
    text = io.StringIO()
    first, second = STATES.items()
    rows = [*above, header, first, *between, second]
    csv.writer(text, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


@pytest.fixture
def decide(cairn, generated_model, tmp_path):
    return Decider(cairn, generated_model(), tmp_path)


@pytest.fixture
def questions(tmp_path):
    path = tmp_path / "questions.jsonl"
    path.write_text(QUESTION_LINES)
    return path


@pytest.fixture(scope="module")
def clean(cairn, generated_model, tmp_path_factory):
    decider = Decider(cairn, generated_model(), tmp_path_factory.mktemp("clean"))
    return answers(decider.results(jsonl(ROWS)))


@pytest.mark.parametrize("save", SAVINGS.values(), ids=SAVINGS)
def test_every_file_may_be_saved_in_the_usual_ways(decide, questions, clean, save):
    assert answers(decide.results(save(jsonl(ROWS)))) == clean
    questions.write_bytes(save(QUESTION_LINES))
    assert answers(decide.results(save(table()), "--questions", questions)) == clean


@pytest.mark.parametrize(
    "text",
    [
        table(delimiter=";"),
        table(delimiter="\t"),
        table(quoting=csv.QUOTE_ALL),
        table(header=(" ID", "State ", "a note\non two lines")),
        table(above=[["Tickets, by state"], []], delimiter=";"),
        table(above=[['5" disks']], quoting=csv.QUOTE_MINIMAL),
        table(above=[["State", ""], ["", ""]]),
        table(above=[["State", "Ohio"], ["Exported", "Monday"], []]),
        table(between=[[], ["", ""], ["id", "state"]]),
        table(between=[["\ufeffid", "state"]]),
    ],
)
def test_a_table_may_have_any_usual_layout(decide, questions, clean, text):
    assert answers(decide.results(text, "--questions", questions)) == clean


def test_blank_rows_cost_nothing_under_a_wide_header(decide, questions, clean):
    # A cell for each column of each row would be ten billion.
    text = table(header=("id", "state", *range(100_000)), between=[[]] * 100_000)
    assert answers(decide.results(text, "--questions", questions)) == clean


def test_columns_may_have_other_names(decide, questions, clean):
    text = table(header=("Ticket", "Body"))
    assert "--state-column" in decide.error(text, "--questions", questions)
    flags = ["--questions", questions, "--state-column", "body", "--id-column", "ticket"]
    assert answers(decide.results(text, *flags)) == clean


def test_a_title_above_a_lone_column_may_be_its_name(decide, questions):
    titled = decide.results("State\n\nstate,note\nFine,x\n", "--questions", questions)
    assert answers(titled) == answers(decide.results("state\nFine\n", "--questions", questions))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,state,State\na,b,c\n", 'line 1: 2 columns are named "state"'),
        ("Title\nid,state,ID\na,b,c\n", 'line 2: 2 columns are named "id"'),
        ("id,state\na,b\nstate,id\nc,d\n", "line 3: it repeats the header in another order"),
    ],
)
def test_a_table_whose_columns_are_in_doubt_is_refused(decide, questions, text, cause):
    assert cause in decide.error(text, "--questions", questions)


def test_fields_may_be_in_another_letter_case_and_the_exact_name_wins(decide, clean):
    def shouted(fields):
        return {name.upper(): value for name, value in fields.items()}

    options = [shouted(option) for option in OPTIONS]
    rows = [shouted(entry | {"options": options}) for entry in ROWS]
    rows[0] = {"State": "Ohio", "ID": "other"} | ROWS[0]
    assert answers(decide.results(jsonl(rows))) == clean


def test_a_lone_column_is_numbered_and_keeps_its_commas(decide, questions):
    result = decide.results("state\nFine\n\nhot, wet\n", "--questions", questions)[3]
    assert (result["state_id"], result["question_id"]) == ("2", "wet")
    assert answers([result]) == answers(decide.results(jsonl([row("2:wet", "hot, wet", "Wet?")])))


def test_the_input_may_be_a_pipe(cairn, decide, clean):
    assert cairn("decide", *decide.flags(), "-i", "/dev/stdin", input=jsonl(ROWS)).returncode == 0
    assert answers(read_results(decide.output)) == clean


def test_bad_rows_are_listed_by_line_and_field_before_any_scoring(decide):
    faults = [
        (row("a"), "'id' repeats \"a\" from line 1"),
        (row(7), "'id' must be a string"),
        (row("b", state=None), "'state' is missing"),
        (row("c", state={}), "'state' must be"),
        (row("d", question=" "), "'question' must be"),
        (row("e") | {"options": OPTIONS[:1]}, "'options' must be a list of 2 to 255"),
        (row("f") | {"options": [OPTIONS[0]] * 2}, "'options[1].id' repeats"),
        (row("g") | {"options": [OPTIONS[0], {"id": "x"}]}, "'options[1].description' is missing"),
    ]
    text = jsonl([row("a")]) + "\n" + jsonl(entry for entry, _ in faults) + '{"id": \n'
    log = decide.error(text.encode() + jsonl([row("é")]).encode("latin-1"))
    causes = [cause for _, cause in faults] + ["it is not valid JSON", "it is not UTF-8"]
    for line, cause in enumerate(causes, start=3):
        assert f"line {line}: {cause}" in log
    assert not decide.output.exists()


def test_bad_table_rows_are_listed_by_the_line_where_they_start(decide, questions):
    text = b'id,state\na,"two\nlines"\nb,\na,x\nc,hot, wet\nd,"5" disk"\ne,caf\xe9\nf,"open\ng,x\n'
    log = decide.error(text, "--questions", questions)
    causes = ["'state' is empty", "'id' repeats \"a\" from line 2", "it has 3 cells"]
    causes += ["text follows a closing quote", "'state' is not UTF-8", "a quote is never closed"]
    for line, cause in enumerate(causes, start=4):
        assert f"line {line}: {cause}" in log
    assert not decide.output.exists()


def test_files_without_rows_are_refused(decide, questions):
    assert "is empty" in decide.error("\n")
    assert "has no states" in decide.error("id,state\n", "--questions", questions)


def test_an_over_long_state_is_an_error_before_any_scoring(decide):
    text = jsonl([row("short"), row("long", state="x" * 300)])
    tokens = decide.results(text)[1]["input_tokens"]
    assert f"longest prompt: {tokens}\n" in decide.run(text, "--check").stdout
    assert decide.results(text, "--max-tokens", tokens)[1]["input_tokens"] == tokens
    decide.output.unlink()
    log = decide.error(text, "--max-tokens", tokens - 1)
    assert "line 2: 'state'" in log
    assert f"a prompt of {tokens} tokens" in log
    assert not decide.output.exists()
