"""Files as people save them."""

import gzip
import json
import os
import re
import signal
import subprocess
import sys

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ranwatch.capture import (
    capture_of_frame,
    columnar,
    delimited,
    files,
    open_capture,
    store,
    text_rows,
)
from ranwatch.errors import CaptureError
from ranwatch.settings import CaptureSettings
from tests.codecs.reading import CLEAN, ROWS, T0, opened, rows

HEADER, *LINES = CLEAN.splitlines(keepends=True)
SEMICOLONS = CLEAN.replace(",", ";")
FLAT = [{"ts": ts, "cell": cell, "ue": int(ue), **kpis} for ts, cell, ue, kpis in ROWS]
NATIVE = "".join(
    json.dumps({"ts": ts, "cell": cell, "ue": ue, "kpis": kpis}) + "\n"
    for ts, cell, ue, kpis in ROWS
)
SAVED = {
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",,", ",-,").replace(",", "   "),
    "space after the comma": CLEAN.replace(",", ", "),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",")
    .replace("1234", "1.234")
    .replace("17921", "17.921"),
    "thousands commas": CLEAN.replace("2000000", '"2,000,000"').replace("17921", '"17,921"'),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "Windows-1252": ("Messung Köln\n" + CLEAN).encode("cp1252"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Drive test, 25 June\nPeriod,250\n\n" + CLEAN,
    "units row": HEADER + "ms,,,dB,kbps,%\n" + "".join(LINES),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,\n"),
    "repeated header": HEADER + "".join(LINES[:2]) + "\ufeff" + HEADER + "".join(LINES[2:]),
    "cut last line": CLEAN + f"{T0 + 500},c1,179",
    "total row": CLEAN + "Total,,,22,99,1\n",
    "trailing separator": HEADER + "".join(LINES).replace("\n", ",\n"),
    "units and case": "TS,Cell,UE,SINR [dB],Rate (kbps),BLER (%)\n" + "".join(LINES),
    "units in fields": CLEAN.replace(",12\n", ",12%\n").replace("-3.25", "−3.25 dB"),
    "whole ids with a point": CLEAN.replace("17921", "17921.0"),
    "joined to a part with another order": HEADER
    + "".join(LINES[:2])
    + "".join(",".join(it.strip().split(",")[::-1]) + "\n" for it in [HEADER, *LINES[2:]]),
    "shuffled": HEADER + "".join(LINES[2:] + LINES[:2]),
    **{
        word: CLEAN.replace(",,", f",{word},")
        for word in ["n/a", "-", "inf", "-nan", "#DIV/0!", "NIL", "/0"]
    },
    "native lines": NATIVE,
    "banner and a broken line": "# gNB 1\n" + NATIVE.replace("\n", '\n{"ts": 17\n', 1),
    "flat lines": "\n".join(map(json.dumps, FLAT)),
    "array": json.dumps(FLAT),
    "indented array in UTF-16": json.dumps(FLAT, indent=2).encode("utf-16"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_reads_as_the_clean_one_however_it_was_saved(content, tmp_path):
    assert rows(opened(tmp_path, content)) == ROWS


def test_files_may_differ_in_case_spelling_and_order(tmp_path):
    first = f"ts,ue,dl_mcs,cqi\n{T0},a,1,2\n"
    capture = opened(tmp_path, first, f"CQI;dlMcs;UE ID;Timestamp\n4;3;a;{T0 // 1000 + 1}\n")
    assert [row[3] for row in rows(capture)] == [{"dl_mcs": 1, "cqi": 2}, {"dl_mcs": 3, "cqi": 4}]


def test_a_folder_is_its_captures_and_a_file_with_no_ids_is_a_ue_named_for_it(tmp_path, caplog):
    for name in [
        "one/phone.CSV",
        "two/phone.csv",
        "modem.csv.gz",
        "LICENSE.txt",
        ".a.csv",
        "a.png",
    ]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"ts,cqi\n{T0},1\n")
    names = [row[1:3] for row in rows(open_capture([tmp_path, tmp_path / "modem.csv.gz"]))]
    ues = ["modem", f"{tmp_path}/one/phone", f"{tmp_path}/two/phone"]
    assert names == [("default", ue) for ue in ues]
    assert "a.png" in caplog.text


def test_parquet_reads_as_the_csv_it_was_made_from(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    (tmp_path / "a.jsonl").write_text(NATIVE)
    for source in ("a.csv", "a.jsonl"):
        table = duckdb.sql(f"SELECT * REPLACE (epoch_ms(ts) AS ts) FROM '{tmp_path / source}'")
        table.write_parquet(str(target := tmp_path / "run [1]'s.parquet"))
        assert rows(open_capture([target])) == ROWS


@pytest.mark.parametrize("library", ["pandas", "pandas by time", "polars", "pyarrow"])
def test_a_data_frame_reads_like_a_file_and_leads_back_to_its_rows(library):
    module = pytest.importorskip(library.split()[0])
    table = [FLAT[2], FLAT[0] | {"ts": None}, FLAT[0], FLAT[3], FLAT[1]]
    frame = module.Table.from_pylist(table) if library == "pyarrow" else module.DataFrame(table)
    if library == "pandas by time":
        frame.index = module.DatetimeIndex(
            module.to_datetime(frame.pop("ts"), unit="ms"), name=None
        )
        frame = frame.tz_localize("UTC").tz_convert("Asia/Tokyo")
    capture = capture_of_frame(frame)
    assert rows(capture) == ROWS
    assert capture.positions().tolist() == [2, 4, 0, 3]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (SAVED["cut last line"], "a.csv: skipped line 6: fewer fields than the header"),
        (SAVED["total row"], 'skipped line 6: no usable time in "ts", e.g. "Total"'),
        (SAVED["title"], "skipped line 1 and 1 more: above the header"),
        (SAVED["banner and a broken line"], "skipped line 3: it is not valid JSON"),
        (CLEAN + f'{T0},"c1,1,1,1,1\n{T0},c1,2,1,1,1\n', "skipped line 6 and 1 more: fewer fields"),
        (CLEAN.replace("18.5", "high"), 'read as missing, e.g. "high"'),
        (
            NATIVE + '{"ts": 1, "kpis": 5}',
            "skipped line 5: it does not have the structure of native JSON",
        ),
        (CLEAN + LINES[0], "1 of its rows repeat a time"),
        (gzip.compress(CLEAN.encode())[:-8], "gzip stream is cut short"),
    ],
)
def test_nothing_is_skipped_silently(content, said, tmp_path, caplog):
    opened(tmp_path, content)
    assert said in caplog.text


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "it is empty"),
        (HEADER, "no records"),
        ("1,2,3\n4,5,6\n", "no header"),
        (b"PK\x03\x04....", "Unpack an archive first"),
        (bytes(100), "not text"),
        (b"PAR1 and no more", "not valid Parquet"),
        (b"\x1f\x8b" + bytes(30), "gzip stream is damaged"),
        (CLEAN.replace("17921", "1.01012E+12"), "a spreadsheet rounded the ids"),
        (CLEAN + "x" * 5_000_000, "longer than the limit"),
        (
            "ts" + "".join(f",k{it}" for it in range(600)) + f"\n{T0}" + ",1" * 600,
            "the limit is 512",
        ),
    ],
    ids=lambda it: repr(it[:20]),
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(content, said, tmp_path):
    with pytest.raises(CaptureError, match=said):
        opened(tmp_path, content)


@settings(max_examples=20)
@given(
    st.lists(st.lists(st.integers(0, 300), min_size=1, max_size=150), min_size=1, max_size=3),
    st.integers(200, 2000),
)
def test_files_merge_stably_by_time_whatever_the_size_of_pieces(tmp_path_factory, ticks, size):
    tables = [
        [(T0 + tick, "c", f"{file}\n{row}", {"k": row}) for row, tick in enumerate(column)]
        for file, column in enumerate(ticks)
    ]
    texts = [
        "ts,cell,ue,k\n" + "".join(f'{ts},{cell},"{ue}",{it["k"]}\n' for ts, cell, ue, it in table)
        for table in tables
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "PIECE_BYTES", size)
        patch.setattr(store, "ROWS_AT_ONCE", 30)
        patch.setattr(text_rows, "FIELDS_AT_ONCE", 100)
        patch.setattr(delimited, "BLOCK_ROWS", 7)
        capture = opened(tmp_path_factory.getbasetemp(), *texts)
        expected = sorted((row for table in tables for row in table), key=lambda row: row[0])
        assert rows(capture, 7) == rows(capture) == expected


@settings(max_examples=150)
@given(st.data(), st.booleans())
def test_a_damaged_table_is_read_or_refused_with_its_name(tmp_path_factory, data, by_period):
    text = data.draw(st.sampled_from([it for it in SAVED.values() if isinstance(it, str)]))
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(text)))
        junk = data.draw(st.text('",;.:-/e9 \n\0%(²', max_size=6))
        text = text[:at] + junk + text[at + data.draw(st.integers(0, 40)) :]
    path = tmp_path_factory.getbasetemp() / "a.csv"
    path.write_text(text)
    try:
        capture = open_capture([path], CaptureSettings(period="1s" if by_period else None))
    except CaptureError as error:
        assert "a.csv" in str(error)
    else:
        times = [row[0] for row in rows(capture)]
        assert len(times) == capture.records
        assert times == sorted(times)
        assert all(0 <= ts < 1e9 or 1e10 <= ts < 8e12 for ts in times)


ODD_LINES = ["", ",,,,,", "# note", "#,1,2,3,4,5", "Total,,,1,2,3", f"{T0},c1", HEADER.strip()]
ODD_LINES += ["ue,ts,cell,rate,bler,sinr", f"{T0},c1,1,1,1,1,", f"{T0},c1,1,1,1,1,1"]
ODD_FIELDS = ["", " 7 ", "+1e3", "n/a", "inf", "nan", "14M", "true", "0x10", "1.5.", "007"]
ODD_FIELDS += ['"7"', ' "7"', '"1,5"', '"a\nb"', '"a""b"', 'a"b', '"a"b', '""', "\0", "é"]


@settings(max_examples=120)
@given(
    st.dictionaries(st.integers(0, 59), st.sampled_from(ODD_LINES), max_size=2),
    st.dictionaries(st.integers(0, 359), st.sampled_from(ODD_FIELDS), max_size=4),
    st.sampled_from([{}, {44: ";"}, {44: ";", 46: ","}, {44: "\t"}]),
    st.sampled_from([str, lambda ms: f"2026-06-25 11:42:{ms % 60:02}"]),
)
def test_duckdb_reads_a_part_of_a_file_as_the_csv_module_does(
    tmp_path_factory, lines, fields, style, spelt
):
    text = HEADER
    for row in range(60):
        usual = [spelt(T0 + row), "c1", "17921", "18.5", str(row), "-3"]
        text += (
            lines.get(row, ",".join(fields.get(6 * row + at, it) for at, it in enumerate(usual)))
            + "\n"
        )

    def outcome():
        try:
            capture = opened(tmp_path_factory.getbasetemp(), text.translate(style))
        except CaptureError as error:
            return str(error)
        return rows(capture), sorted(note.partition(", e.g.")[0] for note in capture.notes)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "PIECE_BYTES", 400)
        patch.setattr(text_rows, "FIELDS_AT_ONCE", 1)
        with_duckdb = outcome()
        patch.setattr(columnar, "of_csv", lambda *_: None)
        assert with_duckdb == outcome()


def test_the_later_parts_of_a_large_plain_file_go_through_duckdb(tmp_path, monkeypatch):
    found, of_csv = [], columnar.of_csv
    monkeypatch.setattr(columnar, "of_csv", lambda *args: found.append(of_csv(*args)) or found[-1])
    monkeypatch.setattr(files, "PIECE_BYTES", 400)
    monkeypatch.setattr(text_rows, "FIELDS_AT_ONCE", 1)
    text = "ts;cell;k\n" + "".join(f'{T0 + at};"c;1";{at},5\n' for at in range(100))
    assert rows(opened(tmp_path, text)) == [
        (T0 + at, "c;1", None, {"k": at + 0.5}) for at in range(100)
    ]
    assert found and all(found)


def test_a_quote_that_is_never_closed_costs_only_the_rows_that_it_takes_in(tmp_path, caplog):
    lines = [f"{T0 + at},c1,{at}\n" for at in range(30_000)]
    lines[9] = lines[9].replace("c1", '"c1')
    capture = opened(tmp_path, "ts,cell,k\n" + "".join(lines))
    lost = 30_000 - capture.records
    assert f"skipped line 11 and {lost - 1:,} more: a quote is not closed" in caplog.text
    assert [row[3]["k"] for row in rows(capture)] == [*range(9), *range(9 + lost, 30_000)]


READ_AND_DIE = """
import os, pathlib, resource, signal, sys
from ranwatch.capture import open_capture
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]), resource.RLIM_INFINITY))
capture = open_capture([pathlib.Path(sys.argv[1])])
os.kill(os.getpid(), signal.SIGKILL)
"""


def read_and_die(folder, file_limit):
    (folder / "a.csv").write_text(SAVED["shuffled"])
    (folder / "tmp").mkdir()
    command = [sys.executable, "-B", "-c", READ_AND_DIE, folder / "a.csv", str(file_limit)]
    env = os.environ | {"TMPDIR": str(folder / "tmp")}
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_a_killed_process_leaves_nothing_in_the_temporary_folder(tmp_path):
    assert read_and_die(tmp_path, 10**6).returncode == -signal.SIGKILL
    assert not list((tmp_path / "tmp").iterdir())


def test_a_temporary_folder_with_no_room_is_named_with_the_capture(tmp_path):
    said = read_and_die(tmp_path, 100).stderr
    assert f"a.csv: its rows cannot be written to the temporary folder {tmp_path / 'tmp'}" in said
    assert "set TMPDIR" in said
