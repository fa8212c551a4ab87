import knowstate as ks
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import reference
from conftest import SCALE
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from reference import histories

LOG = (
    "student,skill,correct,time\nu1,Größe,1,2024-03-14 10:00\nu1,Größe,0,2024-03-02 "
    "10:00\nu2,b,1,2024-04-01 09:00\nu2,b,0,2024-04-01 09:00\n"
)
RESPONSES = "id,a,b,c\ns1,1,0,\ns2,0,0,1\ns3,1,1,1\n"
STRUCTURE = "a,b,c\n0,0,0\n1,0,0\n1,1,0\n1,1,1\n"
SAVINGS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n", 2) + "\n",
    "title": lambda text: "Export of week 3\n\n" + text,
    "padded title": lambda text: "Export,,\n" + text,
    "quotes": lambda text: "".join(
        '"' + line.replace(",", '","') + '"\n' for line in text.splitlines()
    ),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "no last line end": str.rstrip,
    "decimal commas": lambda text: (
        text.replace(",", ";").replace(";1", ";1,0").replace(";0", ";0,0")
    ),
    "words": lambda text: text.replace(",1", ",TRUE").replace(",0", ",false"),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_ordinary_ways_of_saving_give_the_clean_result(write, saving):
    save = SAVINGS[saving]
    assert histories(ks.read_log(write(save(LOG)))) == {("u1", "Größe"): "01", ("u2", "b"): "10"}
    responses = ks.read_responses(write(save(RESPONSES)))
    assert (responses.items, responses.index.tolist()) == (("a", "b", "c"), ["s1", "s2", "s3"])
    assert responses.answers.tolist() == [[1, 0, -1], [0, 0, 1], [1, 1, 1]]
    assert ks.read_structure(write(save(STRUCTURE))) == ks.Structure.from_prerequisites(
        [("a", "b"), ("b", "c")]
    )


@pytest.mark.parametrize(
    ("later", "earlier"),
    [
        ("10", "9"),
        ("1e3", "20.5"),
        ("10,5", "9,75"),
        ("1,000,000", "999"),
        ("14/03/2024", "15/02/2024"),
        ("3/14/2024 1:00 PM", "3/14/2024 11:00 AM"),
        ("1.4.24", "31.3.24"),
        ("1 April 2024", "2 Mar 2024"),
        ("2024/10/1", "2024/9/2"),
        ("2024-03-14T10:00Z", "2024-03-14T11:00+02:00"),
        ("10:00:00", "9:59:00"),
        ("9007199254740993", "9007199254740992"),
    ],
)
def test_order_is_by_number_or_time_never_by_text(write, later, earlier):
    assert histories(
        ks.read_log(
            write(f"Student\tSKILL\tCorrect\tTimestamp\nu\ts\t1\t{later}\nu\ts\t0\t{earlier}\n")
        )
    ) == {("u", "s"): "01"}


def test_dates_are_refused_only_if_the_two_readings_differ_in_order(write):
    path = write("student,skill,correct,date\nu,s,1,01/02/2024\nu,s,0,02/01/2024\n")
    with pytest.raises(ks.InputError, match=r"line 2 .* day_first=True or day_first=False"):
        ks.read_log(path)
    assert [
        histories(ks.read_log(path, day_first=choice))["u", "s"] for choice in (True, False)
    ] == ["01", "10"]
    assert (
        len(ks.read_log(write("student,skill,correct,date\nu,s,1,01/02/2024\nu,s,0,01/03/2024\n")))
        == 2
    )


def test_labels_are_literal(write):
    skills = ["area (m^2)", "NA", "nan", "007", "7"]
    fit = ks.bkt.fit(
        write("student,skill,correct\n" + "".join(f"u,{skill},1\n" for skill in skills))
    )
    assert sorted(fit.skills.index) == sorted(skills)


def tabbed(*lines):
    return "".join(line.replace("|", "\t") + "\n" for line in lines)


@pytest.mark.parametrize(
    ("layout", "text", "expected", "answers", "dropped"),
    [
        (
            "plain",
            "user_id,timestamp,correct,skill_id\nu,0,1,s\nu,0,1,s\nu,0,-1,s\n,0,1,s\nu,0,1,\n",
            {"s": "11."},
            2,
            {"no student": 1, "no skill": 1},
        ),
        (
            "ASSISTments 2009",
            "order_id,user_id,correct,skill_id,original\n"
            "9,u,0,3.0,1\n2,u,1,3_8,1\n9,u,0,8,1\n9,u,0,8,1\n4,u,1,,0\n",
            {"3": "10", "8": "10"},
            2,
            {"no skill": 1, "duplicate": 1},
        ),
        (
            "ASSISTments 2012",
            "user_id,problem_id,skill_id,correct,start_time\nu,1,3,1,2012-09-28 "
            "15:11:27.5\nu,2,3,0,2012-09-28 15:11:27\n",
            {"3": "01"},
            2,
            {},
        ),
        (
            "ASSISTments 2015",
            "user_id,log_id,sequence_id,correct\nu,10,7,1\nu,9,7,0\n",
            {"7": "01"},
            2,
            {},
        ),
        (
            "DataShop student-step",
            tabbed(
                "Sample|Anon Student Id|First Attempt|KC (Default)|Opportunity (Default)|KC "
                "(Other)",
                "All Data|u|correct|a~~b|2~~1|x",
                "All Data|u|hint|a|1|x",
                "All Data|u|correct|.|.|x",
                "Subset|u|hint|a|1|x",
            ),
            {"a": "01", "b": "1"},
            2,
            {"another sample": 1, "no skill": 1},
        ),
        (
            "DataShop transactions",
            tabbed(
                "Anon Student Id|Time|Input|Attempt At Step|Outcome|KC (M)|KC (M)",
                'u|2007-05-22 21:10:42|"5 inches|1|INCORRECT|a|b',
                'u|2007-05-22 21:10:44|5"|2|CORRECT|a|b',
                "u|2007-05-22 21:10:45||1||a|",
                "u|2007-05-22 21:10:46||1|CORRECT||b",
            ),
            {"a": "0", "b": "01"},
            2,
            {"not a first attempt": 1, "no outcome": 1},
        ),
        (
            "KDD Cup 2010",
            tabbed(
                "Anon Student Id|Correct First Attempt|KC(Default)|Opportunity(Default)",
                "u|1|[a, b]~~c|1~~1",
                "u|0||",
            ),
            {"[a, b]": "1", "c": "1"},
            1,
            {"no skill": 1},
        ),
        ("by position", "u,s,1\nu,s,0\n", {"s": "10"}, 2, {}),
        (
            "hmm-scalable",
            tabbed("2|u|step|a~b", "1|u|step|a", ".|u|step|b"),
            {"a": "01", "b": "0."},
            2,
            {},
        ),
    ],
)
def test_each_layout_of_log(write, layout, text, expected, answers, dropped):
    log = ks.read_log(write(text))
    assert histories(log) == {("u", skill): history for skill, history in expected.items()}
    assert (log.counts()["answers"], log.dropped) == (answers, dropped)
    assert layout in log.notes[0]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("student,skill,correct\nu,s,1\n\nu,s,0.75\n", {}, r"line 4 .* '0\.75'.*threshold="),
        ("student,skill,correct\nu,s,2\n", {}, "line 2 .* '2'"),
        (
            "student,skill,correct\nu,s,1\n",
            {"skill": "skil"},
            "skill='skil' names no column.*'skill'",
        ),
        ("student,topic,correct\nu,s,1\n", {}, "skill= from .*'topic'"),
        ("student,skill,correct\n", {}, "no rows"),
        ("", {}, "empty"),
        ("student,correct,skill\nu,1,s\nu,1,a, b\nu,1,s\n", {}, "line 3 .* 4 cells"),
        ("student,skill,correct\nu,s,1\nu,s,1\nu,s", {}, "line 4 .* cut short"),
        ('student,correct,skill\nu,1,"s\nu,1,s\nu,1,s\n', {}, "line 2 .* quote"),
        ("student,skill,correct,order\nu,s,1,1\nu,s,1,\nu,s,1,3\n", {}, "line 3 .* is empty"),
        (
            "Anon Student Id,First Attempt,KC (A),KC (B)\nu,correct,a,b\n",
            {},
            r"kc_model= from \['A', 'B'\]",
        ),
    ],
)
def test_a_bad_log_is_refused_with_the_place_and_the_fix(write, text, options, cause):
    with pytest.raises(ks.InputError, match=cause):
        ks.read_log(write(text), **options)


def test_options_settle_what_is_ambiguous(write):
    log = ks.read_log(
        write("who,what,score,original\nu,s,0.75,1\nu,s,0.25,1\nu,s,1,0\n"),
        student="who",
        skill="what",
        correct="score",
        threshold=0.5,
        scaffolding=False,
    )
    assert (histories(log), log.dropped) == ({("u", "s"): "10"}, {"scaffolding": 1})


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c\n0,0,1\n0,0,1\n1,1,0\n",
        ",a,b,c\n0,0,0,1\n1,0,0,1\n2,1,1,0\n",
        "0,0,1\n0,0,1\n1,1,0\n",
        "a,b,c,Count\n0,0,1,2\n1,1,0,1\n",
        "001\n001\n110\n",
        "001 2\n110 1\n",
        "001,2\n110,1\n",
        "pattern,count\n001,2\n110,1\n",
        "student,pattern\nx,001\ny,001\nz,110\n",
        "#SRBT v2.0 data ASCII\n3\n3\n001\n001\n110\n",
        "student,item,answer\n"
        + "".join(
            f"{student},{item},{answer}\n"
            for student, row in enumerate(["001", "001", "110"])
            for item, answer in zip("abc", row, strict=True)
        ),
    ],
)
def test_each_layout_of_responses(write, text):
    responses = ks.read_responses(write(text))
    assert responses.counts @ responses.answers == pytest.approx([1, 1, 2])
    assert responses.students == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,0\n0,x\n", "line 3 .* 'b' holds 'x'"),
        ("a,a\n1,0\n", "'a' more than once"),
        ("a,b,count\n1,0,-2\n", "'-2'"),
        ("a;b;count\n1;0;1.234\n", "decimal="),
        ("pattern,count\n101,2\n11,1\n", "leading zeros"),
        ("student,item,answer\nu,a,1\nu,a,0\n", "another answer"),
    ],
)
def test_bad_responses_are_refused_with_the_place_and_the_fix(write, text, cause):
    with pytest.raises(ks.InputError, match=cause):
        ks.read_responses(write(text))


@pytest.mark.parametrize(
    "text",
    [
        "state_size,state_id,a,b,c\n0,0,0,0,0\n1,1,1,0,0\n2,2,1,1,0\n3,3,1,1,1\n",
        "item,x,y,z\na,1,0,0\nb,1,1,0\nc,1,1,1\n",
        "before,after\na,b\nb,c\n",
        "Item,Prerequisite\na,\nb,a\nc,b\n",
        "000\n100\n110\n111\n",
        "3\n4\n000\n100\n110\n111\n",
        "#SRBT v2.0 space ASCII\n3\n4\n# a comment\n000\n100\n110\n111\n",
        "#SRBT v2.0 basis\r\n3\r\n3\r\n100\r\n210\r\n221\r\n",
        "#SRBT v2.0 relation\n3\n111\n011\n001\n",
    ],
)
def test_each_layout_of_structure(write, text):
    assert ks.read_structure(write(text)) == ks.Structure.from_prerequisites(
        [("a", "b"), ("b", "c")]
    )


def test_every_kind_of_table_is_accepted(practice, blim_fit, tmp_path):
    def forms(frame):
        frame.to_excel(tmp_path / "table.xlsx", index=False, startrow=2)
        frame.to_parquet(tmp_path / "table.parquet")
        in_memory = [
            pl.from_pandas(frame),
            pl.from_pandas(frame).lazy(),
            pa.table(frame),
            frame.convert_dtypes(),
            frame.astype("category"),
            frame.to_dict("list"),
        ]
        return [*in_memory, frame.to_numpy(), tmp_path / "table.xlsx", tmp_path / "table.parquet"]

    log = practice[["student", "skill", "correct"]][:200]
    for form in forms(log):
        assert_array_equal(
            reference.rates_of(ks.bkt.fit(form)), reference.rates_of(ks.bkt.fit(log))
        )
    for form in forms(blim_fit.responses.to_frame()):
        assert_array_equal(ks.read_responses(form).answers, blim_fit.responses.answers)
    for form in forms(blim_fit.structure.to_frame()):
        assert_array_equal(ks.Structure(form).to_frame(), blim_fit.structure.to_frame())


labels = st.text(st.sampled_from("ab =+-@'\",;\té数0"), min_size=1, max_size=6).filter(
    lambda text: text == text.strip()
)


@given(
    st.lists(labels, min_size=1, max_size=5, unique=True),
    st.sampled_from([".csv", ".tsv", ".parquet"]),
)
def test_written_labels_stay_text_and_read_back(tmp_path_factory, skills, suffix):
    model = ks.bkt.Model(
        pd.DataFrame({"initial": 0.1, "learn": 1 / 3, "guess": 0.2, "slip": 0.1}, skills)
    )
    path = tmp_path_factory.mktemp("tables") / f"skills{suffix}"
    ks.write_table(model.skills, path)
    pd.testing.assert_frame_equal(ks.bkt.Model(path).skills, model.skills, check_exact=True)
    if suffix == ".csv":
        assert not pd.read_csv(path, dtype=str)["skill"].str.match("[=+@-]").any()


cells = st.sampled_from(
    [
        "0",
        "1",
        "2",
        "",
        "01",
        "0.5",
        "1,5",
        "-1",
        ".",
        "a",
        "a~~b",
        "1~~2",
        "3_8",
        '"',
        "NA",
        "1e999",
        "01/02/2024",
        "13/13/13",
        "correct",
        "é",
        "\0",
        " ",
    ]
)
headers = st.sampled_from(
    [
        [],
        ["student", "skill", "correct", "order"],
        ["student", "item", "answer"],
        ["pattern", "count"],
        ["item", "x", "y"],
        ["before", "after"],
        ["user_id", "skill_id", "correct", "order_id"],
        ["Anon Student Id", "KC (A)", "First Attempt", "Opportunity (A)"],
        ["skill", "param", "class", "value"],
        ["#SRBT v2.0 basis"],
    ]
)
tables = st.builds(
    lambda header, rows, separator: "\n".join(
        separator.join(row[: len(header) or None]) for row in [header, *rows]
    ).encode(),
    headers,
    st.lists(st.lists(cells, min_size=4, max_size=4) | st.lists(cells, max_size=5), max_size=5),
    st.sampled_from(",;\t"),
)


@pytest.mark.parametrize(
    "read", [ks.read_log, ks.read_responses, ks.read_structure, ks.bkt.from_pybkt, ks.load]
)
@settings(max_examples=400 * SCALE)
@given(content=tables | st.binary(max_size=40) | st.text("012\n#", max_size=20).map(str.encode))
def test_any_file_gives_a_result_or_an_input_error(tmp_path_factory, read, content):
    path = tmp_path_factory.getbasetemp() / "anything.csv"
    path.write_bytes(content)
    try:
        told = read(path).summary()
    except ks.InputError as error:
        told = str(error)
    assert told


@pytest.mark.parametrize(
    ("text", "history"),
    [
        ("user_id;skill_id;correct;order_id\nu;7,0;1;2\nu;7,0;0;1\n", "01"),
        ("student,skill,correct,date,time\nu,7,1,2024-01-02,09:00\nu,7,0,2024-01-01,15:00\n", "01"),
        (
            "student,skill,correct,date\nu,7,0,13/01/2024\nu,7,1,2024-03-01\nu,7,0,2024-02-05\n",
            "001",
        ),
        ("student,skill,correct\nu,7,0\nstudent,skill,correct\nu,7,1\n", "01"),
        ("student,skill,correct,timestamp\nu,7,1,5\nu,7,1,5\nu,7,0,4\n", "011"),
        ("student,skill,correct,order_id\nu,7,1,1.2E+12\nu,7,1,1.2E+12\nu,7,0,1.1E+12\n", "011"),
    ],
)
def test_logs_that_invite_a_silent_misread(write, text, history):
    assert histories(ks.read_log(write(text))) == {("u", "7"): history}


@pytest.mark.parametrize(
    ("text", "items", "students"),
    [
        ("q1,q2\n1.0,0.0\n0.0,1.0\n", ("q1", "q2"), 2),
        ("length,weight,subject\n1,1,0\n0,0,1\n1,0,1\n", ("length", "weight", "subject"), 3),
        ("n,a,b\n12,0,0\n7,1,0\n9,1,1\n", ("a", "b"), 28),
        ("id,name,a,b\n1,Ann,0,0\n2,Bo,1,0\n3,Cy,1,1\n", ("a", "b"), 3),
        (",,a,b\n,,0,0\n,,1,0\n", ("a", "b"), 2),
        ("id,person,item,answer\n1,u,a,1\n2,u,b,0\n", ("a", "b"), 1),
    ],
)
def test_responses_that_invite_a_silent_misread(write, text, items, students):
    responses = ks.read_responses(write(text))
    assert (responses.items, responses.students) == (items, students)


def test_text_columns_of_polars_and_index_levels_of_pandas(practice):
    for form in (pl.from_pandas(practice), practice.set_index(["student", "skill"])):
        assert histories(ks.read_log(form)) == histories(ks.read_log(practice))


def test_a_table_of_rates_has_no_missing_skills(write):
    table = write("skill,initial,learn,guess,slip\n0,.1,.2,.2,.1\n-,.1,.2,.2,.1\n")
    assert ks.bkt.Model(table).skills.index.tolist() == ["0", "-"]
