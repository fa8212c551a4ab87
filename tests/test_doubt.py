"""Files that invite a silent misread: each is read rightly, or refused with a way out."""

import bz2
import gzip
import io
import os
import re
import subprocess
import sys
import unicodedata

import knowstate as ks
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from conftest import CASES
from knowstate.cli import main
from reference import histories

CHAIN = ks.Structure.from_prerequisites([("a", "b"), ("b", "c")])
PLAIN = "student,skill,correct"


@pytest.fixture
def source(write):
    """A case by its file's name, or a text of our own."""
    return lambda given, name="file.csv": write(given, name) if "\n" in given else CASES / given


def history(log):
    return " ".join(histories(log).values())


def rows_of(responses):
    return " ".join("".join(".01"[answer + 1] for answer in row) for row in responses.answers)


def timed(column, *cells, answers="001"):
    rows = (f"u,s,{answer},{cell}\n" for answer, cell in zip(answers, cells, strict=False))
    return f"{PLAIN},{column}\n" + "".join(rows)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("merged_kc.txt", {}, "000111"),
        (
            timed(
                "timestamp",
                "2024/11/03 1:30:00 AM GMT-4",
                "2024/11/03 1:10:00 AM GMT-5",
                answers="01",
            ),
            {},
            "01",
        ),
        (
            timed(
                "timestamp",
                "2024-10-27 02:10 UTC+01:00",
                "2024-10-27 02:30 UTC+02:00",
                answers="10",
            ),
            {},
            "01",
        ),
        (
            timed("timestamp", "2024-11-03 01:30:00 EDT", "2024-11-03 01:10:00 EST", answers="01"),
            {},
            "01",
        ),
        (
            timed("timestamp", "2024-10-27 02:10 CET", "2024-10-27 02:30 CEST", answers="10"),
            {},
            "01",
        ),
        (timed("timestamp", "24/01/30", "24/02/05", "24/03/01"), {}, "001"),
        (timed("timestamp", "01.03.24", "05.02.24", "30.01.24", answers="100"), {}, "001"),
        (timed("time", 1400000003, 1400000001, 1400000002, answers="100"), {}, "001"),
        (timed("time", 1, 2, 3), {}, "001"),
        (
            timed("created_at", "2024-01-01 10:00", "2024-01-01 10:00", "2024-01-02 09:00"),
            {},
            "001",
        ),
        (timed("time_taken,due_date", "9,2024-03-01", "4,2024-02-01", "7,2024-01-01"), {}, "001"),
        (
            timed("date", *(f"2024-01-0{day}" for day in (4, 3, 2, 1, 1)), answers="11110"),
            {},
            "01111",
        ),
        (timed("item,timestamp", *["a,1", "b,2", "c,3"] * 2, answers="001001"), {}, "001"),
        (timed("item,timestamp", "a,1", "b,2", "b,2", "c,3", answers="0001"), {}, "001"),
        (
            timed(
                "item,date",
                "a,2024-01-01",
                "a,2024-01-01",
                "a,2024-01-01",
                "b,2024-01-02",
                answers="0011",
            ),
            {},
            "0011",
        ),
        ("ednet_tags.csv", {}, "001 00"),
        ("eedi_subjects.csv", {}, "001 00"),
        (f"{PLAIN}\nu,\"['a b', 'c']\",0\nu,['c'],1\nu,[],1\n", {}, "0 01"),
        (f"{PLAIN}\nu,1|2,0\nu,2,1\n", {}, "0 01"),
        (f'{PLAIN}\nu,"area, perimeter",0\nu,"area, volume",1\n', {}, "0 1"),
        ("r_na_skill.csv", {}, "01"),
        ("r_na_skill.csv", {"skill": "skill_name"}, "01"),
        (f"{PLAIN}\n1,5,0\nNULL,5,1\n1,null,1\n", {}, "0"),
        ("nbsp.csv", {}, "11"),
        (f"{PLAIN}\nu,é,0\nu,{unicodedata.normalize('NFD', 'é')},1\n", {}, "01"),
        (f"{PLAIN}\n7,41,0\n7.0,41.0,1\n", {}, "01"),
        ("userId,skillName,isCorrect\nu,s,f\nu,s,t\n", {}, "01"),
        ("lkt_dotted.csv", {}, "01"),
        ("datashop_import.txt", {}, "01"),
        (
            "Anon Student Id,Time,Problem Name,Step Name,Outcome,KC (A)\n"
            "u,1,p,x,HINT,s\nu,2,p,y,INCORRECT,s\nu,3,p,x,CORRECT,s\nu,4,q,x,CORRECT,s\nu,5,p,x,CORRECT,s\n",
            {},
            "0011",
        ),
        ("three_line.csv", {}, "001 1 10"),
        ("ana,2\r\n5,5\r\n0,1\r\nbo,1\r\n5\r\n1\r\n", {}, "01 1"),
        (
            '{"student": "u", "skill": [5, 8], "correct": false}\n'
            '{"student": "u", "skill": [5], "correct": true}\n',
            {},
            "01 0",
        ),
    ],
)
def test_logs_that_are_read_without_a_question(source, text, options, expected):
    assert history(ks.read_log(source(text), **options)) == expected


@pytest.mark.parametrize(
    ("text", "given", "settled"),
    [
        ("slam_time.csv", {"skill": "token"}, {("order", False): "001", ("order", "time"): "100"}),
        (
            "junyi_order.csv",
            {"skill": "exercise"},
            {("order", "time_done"): "001", ("order", False): "100"},
        ),
        (
            timed("created_at", "2024-01-03 10:00", "2024-01-02 10:00", "2024-01-01 10:00"),
            {},
            {("order", "created_at"): "100"},
        ),
        (
            timed("answered", "03/01/2024 10:00", "02/01/2024 10:00", "01/01/2024 10:00"),
            {},
            {("order", "answered"): "100"},
        ),
        (
            timed("order_id,timestamp", "1,30", "2,20", "3,10"),
            {},
            {("order", "order_id"): "001", ("order", "timestamp"): "100"},
        ),
        (timed("timestamp", "30-Dec", "05-Jan", "03-Feb"), {}, {("order", False): "001"}),
        (
            timed("timestamp", 1, 2, 1, 2, answers="0101"),
            {},
            {("repeats", "drop"): "01", ("repeats", "keep"): "0011"},
        ),
        (
            f"{PLAIN}\nu,add;sub,0\nu,add,1\n",
            {},
            {("separator", ";"): "01 0", ("separator", "none"): "1 0"},
        ),
        (f"{PLAIN}\nu,3_8,0\nu,3,1\n", {}, {("separator", "_"): "01 0"}),
        (
            f"{PLAIN}\nu,Add,0\nu,add,1\n",
            {},
            {("ignore_case", True): "01", ("ignore_case", False): "0 1"},
        ),
        (f"{PLAIN}\n" + "u,s,-1\n" * 10 + "u,s,1\n", {}, {("threshold", 1): "..........1"}),
    ],
)
def test_a_log_in_doubt_is_refused_with_the_options_that_settle_it(source, text, given, settled):
    with pytest.raises(ks.InputError) as refusal:
        ks.read_log(source(text), **given)
    for (name, value), expected in settled.items():
        assert f"{name}={value!r}" in str(refusal.value)
        assert history(ks.read_log(source(text), **given, **{name: value})) == expected


@pytest.mark.parametrize("name", ["gmt.csv", "edt.csv", "yymmdd.csv"])
def test_times_agree_with_the_order_of_their_file(name):
    assert (np.diff(ks.read_log(CASES / name).to_frame()["order"]) > 0).all()


def test_what_is_left_out_is_counted(source):
    assert ks.read_log(CASES / "r_na_skill.csv").dropped == {"no skill": 2}
    twice = timed("item,timestamp", "a,1", "b,2", "c,3") * 2
    assert ks.read_log(source(twice)).dropped == {"repeated header": 1, "duplicate": 3}


def test_labels_mean_the_same_in_a_file_a_dataframe_and_a_tracker():
    model = ks.bkt.Model(CASES / "p0.csv")
    frame = pd.DataFrame(
        {"student": ["Ana Lee", "Ana\xa0Lee "], "skill": ["5.0", " 5"], "correct": [0, 1]}
    )
    lists = {"student": ["Ana Lee"] * 2, "skill": [[5], [5]], "correct": [0, 1]}
    for log in (frame, pd.DataFrame(lists), pl.DataFrame(lists)):
        assert model.mastery(log)["mastery"].tolist() == pytest.approx([0.670285], abs=1e-6)
    tracker = model.tracker()
    assert [tracker.update(*row) for row in frame.to_numpy()][-1] == pytest.approx(
        0.670285, abs=1e-6
    )


def test_joined_skills_of_pybkt_are_used_or_asked_about():
    model = ks.bkt.from_pybkt(CASES / "pybkt_joined_params.csv")
    log = {"student": ["u"], "skill": ["a~~b"], "correct": [1]}
    with pytest.raises(ks.InputError, match="separator='none'"):
        model.predict(log)
    assert model.predict(ks.read_log(log, separator="none"))["known_before"][0] == 0.9
    assert model.tracker().mastery("u", "a~~b") == 0.9


@pytest.mark.parametrize(
    ("label", "encoding"),
    [
        ("Сложение", "cp1251"),
        ("κλάσματα", "cp1253"),
        ("分数の計算", "cp932"),
        ("División", "cp1252"),
    ],
)
def test_other_scripts_are_not_garbled(write, label, encoding):
    log = ks.read_log(write(f"{PLAIN}\na,{label},1\n".encode(encoding)))
    assert log.to_frame()["skill"].tolist() == [label]


def test_any_way_of_handing_over_a_log(write, tmp_path):
    text = timed("timestamp", 1, 2, 3)
    header, *rows = text.splitlines(keepends=True)
    (tmp_path / "weeks").mkdir()
    weeks = [
        write(header + "".join(rows[:2]), "weeks/9.csv"),
        write("Timestamp;correct;skill;student\n3;1;s;u\n", "weeks/10.csv"),
    ]
    compressed = [
        write(gzip.compress(text.encode()), "log.csv.gz"),
        write(bz2.compress(text.encode()), "log.bz2"),
    ]
    with write(text).open() as opened, compressed[0].open("rb") as binary:
        for given in [
            *compressed,
            tmp_path / "weeks",
            weeks[::-1],
            opened,
            binary,
            io.StringIO(text),
            io.BytesIO(text.encode()),
        ]:
            assert history(ks.read_log(given)) == "001"


def test_files_without_an_order_must_be_listed_and_their_faults_are_placed(write, tmp_path):
    files = [write(f"{PLAIN}\nu,s,0\n", "jan.csv"), write(f"{PLAIN}\nu,s,1\n", "feb.csv")]
    assert history(ks.read_log(files)) == "01"
    assert history(ks.read_log(tmp_path, student="file")) == "1 0"
    with pytest.raises(ks.InputError, match="list them in order"):
        ks.read_log(tmp_path)
    with pytest.raises(ks.InputError, match=r"line 3 of .*mar\.csv"):
        ks.read_log([*files, write(f"{PLAIN}\nu,s,1\nu,s,7\n", "mar.csv")])


@pytest.mark.parametrize(
    ("text", "options", "rows"),
    [
        ("N,a,b\n1,0,0\n2,1,0\n3,1,1\n4,1,1\n", {}, "00 10 11 11"),
        ("moodle.csv", {}, "101 01. 110"),
        (
            "name,age,a,b,total\nx,12,1,0,1\ny,13,1,1,2\nz,12,0,0,0\nMean,12.3,0.67,0.33,1\n",
            {},
            "10 11 00",
        ),
        ("girl,a,b\n1,0,1\n0,1,1\n", {"items": ["b", "a"]}, "10 11"),
        ("partial.txt", {"threshold": 0.5}, "101 010 111 000"),
        ("id,a,b\n11,2,0\n12,1,2\n13,0,1\n", {"threshold": 2}, "10 01 00"),
        ("minus_one.csv", {}, "10. 011 .11 000"),
        ("x,z\nt,f\nf,f\n", {}, "10 00"),
        ("r_table_space.txt", {}, "100 110 111 000"),
        ("a\tb\nann\t1\t0\nbo\t0\t0\n", {}, "10 00"),
        (" 1  0 0\n 1  1 0\n", {}, "100 110"),
        ("r_csv.csv", {}, "10. 110 111 000"),
        ("id,a,b\nx,1,0\ny,0,0\nx,1,0\ny,0,0\n", {"repeats": "drop"}, "10 00"),
    ],
)
def test_responses_that_are_read_without_a_question(source, text, options, rows):
    responses = ks.read_responses(source(text), **options)
    assert (rows_of(responses), responses.students) == (rows, len(rows.split()))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("partial.txt", "threshold="),
        ("n,a,b\n3,0,0\n9,1,0\n11,1,0\n", "count='n' or student='n'"),
        ("id,a,b\nx,1,0\ny,0,0\nx,1,0\ny,0,0\n", "repeats='drop' or repeats='keep'"),
    ],
)
def test_responses_in_doubt_are_refused(source, text, cause):
    with pytest.raises(ks.InputError, match=cause):
        ks.read_responses(source(text))


def test_a_total_is_no_pattern_and_an_error_cell_is_no_blank(tmp_path):
    responses = ks.read_responses(CASES / "pattern_total.csv")
    assert (responses.students, responses.dropped) == (20, {"total": 1})
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1, 0], [1, "#DIV/0!"], [0, 1]):
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(ks.InputError, match=r"line 3 .*'#DIV/0!'"):
        ks.read_responses(tmp_path / "book.xlsx")


def test_the_structure_chooses_its_items_and_the_other_columns_are_reported(write):
    moodle = ks.blim.fit(CASES / "moodle.csv", CHAIN.renamed(["Q. 1", "Q2", "Q. 3 /2.00"]))
    assert rows_of(moodle.responses) == "101 01. 110"
    path = write("girl,A,B,C\n1,0,0,0\n0,1,1,0\n")
    for given in (path, ks.read_responses(path)):
        fit = ks.blim.fit(given, CHAIN)
        assert rows_of(fit.responses) == "000 110"
        assert "left out the columns 'girl'" in " ".join(fit.describe().verdict)


def test_every_match_by_position_is_evident_and_reported(write):
    skills = ks.read_structure(CASES / "q_no_item.csv", kind="skills")
    fit = ks.blim.fit(CASES / "long_shuffled.csv", skills)
    assert fit.log_likelihood == pytest.approx(-27.725887, abs=1e-4)
    numbered = ks.blim.fit(
        CASES / "r_csv.csv", ks.read_structure(CASES / "r_csv_q.csv", kind="skills")
    )
    assert numbered.structure.items == ("a", "b", "c")
    assert all("by position" in " ".join(each.describe().verdict) for each in (fit, numbered))

    path = write("student,item,answer\nu,z,1\nu,x,0\nu,y,1\n")
    with pytest.raises(ks.InputError, match="items="):
        ks.blim.fit(path, skills)
    assert (
        rows_of(ks.blim.fit(ks.read_responses(path, items=list("xyz")), skills).responses) == "011"
    )
    with pytest.raises(ks.InputError, match="from 0 or from 1"):
        ks.read_structure(CASES / "q_bare.txt", skill_prerequisites=CASES / "q_bare_before.csv")


@pytest.mark.parametrize(
    ("text", "items", "states"),
    [
        ("junyi_prereq.csv", 3, 5),
        ("item,prerequisites\na,NA\nb,NA\nc,a; b\n", 3, 5),
        ("q_lists.csv", 3, 4),
        ("item,skill\na,x\nb,y\nc,x\nc,y\n", 3, 4),
        ("kstio_basis_KST.bas", 3, 4),
        ('"V1","V2","V3"\n1,0,0\n2,1,0\n2,2,1\n', 3, 4),
        ("kstio_comment_binary.txt", 3, 3),
        ("item,a,b\na,1,0\nb,0,1\n", 2, 4),
    ],
)
def test_structures_that_are_read_without_a_question(source, text, items, states):
    structure = ks.read_structure(source(text))
    assert (len(structure.items), len(structure)) == (items, states)


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("kstio_relation.csv", "kind", "relation"),
        ("111\n011\n001\n", "kind", "relation"),
        (",a,b,c\na,1,1,1\nb,0,1,1\nc,0,0,1\n", "kind", "relation"),
        ("a,b,c\n1,0,0\n1,1,0\n1,1,1\n", "kind", "basis"),
        ("kstio_surmise_function.csv", "kind", "clauses"),
        ("before,after\na,b\nB,c\n", "ignore_case", True),
    ],
)
def test_a_structure_in_doubt_is_refused_with_the_option_that_settles_it(source, text, name, value):
    with pytest.raises(ks.InputError, match=f"{name}={value!r}"):
        ks.read_structure(source(text))
    assert ks.read_structure(source(text), **{name: value}) == CHAIN


def knowstate(*arguments, **how):
    return subprocess.run([sys.executable, "-m", "knowstate", *arguments], **how)


def test_reading_options_reach_every_file_of_a_command(write):
    files = [
        write(text.encode("cp1250"), name)
        for name, text in [("r.csv", "ż,ł\n1,0\n1,1\n"), ("s.csv", "before,after\nż,ł\n")]
    ]
    found = CliRunner().invoke(
        main, ["blim", "fit", str(files[0]), "--structure", str(files[1]), "--encoding=cp1250"]
    )
    assert "{ż, ł}" in found.output


@pytest.mark.parametrize(
    "line",
    [
        "bkt fit slam_time.csv --skill token",
        "bkt predict pybkt_assistments_log.csv p0.csv",
        "blim fit partial.txt --skills q_bare.txt",
        "blim fit r_csv.csv --structure kstio_relation.csv",
        "blim compare r_csv.csv kstio_basis_KST.bas kstio_surmise_function.csv",
        "blim diagnose r_csv.csv --structure pairs_case.csv",
        "structure describe pairs_case.csv",
    ],
)
def test_a_hint_names_flags_that_its_command_has(line, monkeypatch):
    monkeypatch.chdir(CASES)
    refusal = CliRunner().invoke(main, line.split()).stderr
    named = set(re.findall("--[a-z-]+", refusal))
    assert named
    assert named <= set(
        re.findall("--[a-z-]+", CliRunner().invoke(main, [*line.split()[:2], "--help"]).output)
    )


def test_a_path_in_a_message_is_shown_as_it_is(tmp_path):
    (tmp_path / "year=2024").mkdir()
    (path := tmp_path / "year=2024/log.csv").write_text("a,b\nx,y\n")
    assert str(path) in CliRunner().invoke(main, ["bkt", "fit", str(path)]).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file name that is not UTF-8")
def test_text_stays_text_on_any_terminal(write, tmp_path):
    path = write(f"{PLAIN}\nu,\x1b[2JСложение,1\n", os.fsdecode(b"\xff.csv"))
    shown = knowstate(
        "bkt",
        "fit",
        path,
        "--out",
        tmp_path / "fit.json",
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert shown.returncode == 0
    assert b"\x1b" not in shown.stdout
    assert rb"\x1b[2J\u0421" in shown.stdout


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/stdout")
@pytest.mark.parametrize("out", ["/dev/stdout", "-"])
def test_a_stream_is_read_and_is_added_to(write, out):
    path = write("earlier\n", "all.txt")
    with path.open("a") as stream:
        knowstate(
            "bkt",
            "predict",
            "-",
            CASES / "p0.csv",
            "--out",
            out,
            input=f"{PLAIN}\nu,add,1\n".encode(),
            stdout=stream,
            check=True,
        )
    earlier, header, row = path.read_text().splitlines()
    assert (earlier, header[:13], row[:6]) == ("earlier", "student,skill", "u,add,")


def test_a_read_only_file_is_kept_and_a_name_asks_for_compression(write, true_tutor, tmp_path):
    (path := write("old", "model.json")).chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        true_tutor.save(path)
    assert path.read_text() == "old"
    ks.write_table(true_tutor.skills, tmp_path / "skills.tsv.gz")
    assert gzip.decompress((tmp_path / "skills.tsv.gz").read_bytes()).startswith(b"skill\tinitial")
    true_tutor.save(tmp_path / "model.json.gz")
    assert ks.load(tmp_path / "model.json.gz").skills.equals(true_tutor.skills)
