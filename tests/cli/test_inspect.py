import json

from ranwatch.bundle.store import demo_bundle
from tests.codecs.reading import T0
from tests.commands import ranwatch


def test_inspect_accounts_for_every_row_and_column(tmp_path):
    ticks = [*range(10), *range(100, 105)]
    lines = [f"{T0 + 250 * it},7,{it % 2},{'n/a' if it == 3 else it},SA,1\n" for it in ticks]
    (tmp_path / "a.csv").write_text(
        "time,rnti,label,SINR [dB],mode\x1b[2J,x\n" + "".join(lines) + "17"
    )
    flags = "--window", 4, "--label", "label"
    found = json.loads(ranwatch("inspect", tmp_path, "--json", *flags).stdout)
    assert (found["records"], found["skipped"], found["series"]) == (15, 1, 1)
    assert (found["period_ms"], found["gaps"], found["longest_gap_ms"]) == (250, 1, 22_750)
    assert found["full_window_share"] == (7 + 2) / 15
    assert found["kpis"] == ["sinr"]
    assert found["values"]["sinr"] == {
        "column": "SINR [dB]",
        "kind": "quality",
        "counter": False,
        "missing": 1,
        "min": 0,
        "max": 104,
    }
    assert (found["labelled"], found["anomalous"]) == (15, 7)

    shown = ranwatch("inspect", tmp_path, *flags).stdout
    for fact in [
        "60.0% of records",
        "x: a position",
        "mode\\x1b[2J: not numbers",
        "skipped line 17",
    ]:
        assert fact in shown


def test_inspect_says_whether_a_capture_fits_a_model(tmp_path):
    (tmp_path / "a.csv").write_text(f"ts,cqi\n{T0},1\n")
    said = ranwatch("inspect", tmp_path, "--model", demo_bundle(), status=1).stderr
    assert "lacks 12 of the model's 13 KPIs" in said


def test_inspect_shows_each_kpis_kind_and_takes_the_users(tmp_path):
    rows = [f"{T0 + 250 * it},{it % 7},{it * it},{it % 3},1,{it % 5}\n" for it in range(30)]
    (tmp_path / "a.csv").write_text("ts,cqi,tx_bytes,My Index,mode_flag,spare\n" + "".join(rows))
    shown = ranwatch(
        "inspect", tmp_path, "--kpi-kind", "my index=Delay", "--exclude", "spare"
    ).stdout
    table = {
        words[0]: (words[1], words[-1]) for words in map(str.split, shown.splitlines()) if words[1:]
    }
    assert [table[name] for name in ("cqi", "tx_bytes", "my_index", "mode_flag")] == [
        ("quality", "6"),
        ("load", "counter"),
        ("delay", 'Index"'),
        ("setting", "constant"),
    ]
    for wrong, cause in (("cqi=good", "KIND is one of coverage"), ("rsrp=load", "does not name")):
        assert cause in ranwatch("inspect", tmp_path, "--kpi-kind", wrong, status=1).stderr


def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path):
    (tmp_path / "a.csv").write_text(f"ts,d\u00e9bit\n{T0},1\n", encoding="utf-8")
    assert "d\\xe9bit" in ranwatch("inspect", tmp_path, env={"PYTHONIOENCODING": "ascii"}).stdout
