"""Tables with one KPI in each row."""

import pytest

from ranwatch.errors import CaptureError
from tests.capture.test_exports import series
from tests.codecs.reading import T0, opened, rows


def at_one_time(header, *lines):
    return f"ts,{header}\n" + "".join(f"{T0},{it}\n" for it in lines)


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("measType,measResult", "dl_rate", "ul_rate"),
        ("Attribute,Value", "DL rate", "UL rate"),
        ("Series,Value", "dl.rate", "ul.rate"),
        ("metric,direction,value", "rate,DL", "rate,UL"),
        ("_measurement,_field,_value", "dl,rate", "ul,rate"),
        ("_measurement,_field,_value", "dl_rate,gauge", "ul_rate,counter"),
        ("_measurement,_field,_value", "cell,dl_rate", "link,ul_rate"),
    ],
)
def test_the_kpi_is_named_by_one_column_or_several(header, first, second, tmp_path):
    text = at_one_time(f"cell,{header}", f"A,{first},1", f"A,{second},2")
    assert rows(opened(tmp_path, text)) == [(T0, "A", None, {"dl_rate": 1, "ul_rate": 2})]


def test_a_direction_that_is_no_link_is_not_part_of_the_name(tmp_path):
    text = series("cell,direction,kpi,value", "A,N,rsrp,-80", "A,NE,rsrp,-81")
    assert opened(tmp_path, text).kpis == ["rsrp"]


def test_a_long_table_may_have_other_numbers_beside_the_value(tmp_path):
    text = at_one_time("cell,kpi,value,threshold", "A,rate,1,50", "A,cqi,2,7")
    assert rows(opened(tmp_path, text)) == [(T0, "A", None, {"rate": 1, "cqi": 2})]


def test_a_long_table_that_is_not_recognised_gets_advice_that_works(tmp_path):
    text = (
        at_one_time("cell,Was,Wert", *["A,rate,1", "A,cqi,2"])
        + f"{T0 + 9},A,rate,3\n{T0 + 9},A,cqi,4\n"
    )
    with pytest.raises(CaptureError, match='rename it "kpi", and rename "Wert" "value"'):
        opened(tmp_path, text)
    assert opened(tmp_path, text.replace("Was,Wert", "kpi,value")).kpis == ["rate", "cqi"]


def test_a_column_of_units_applies_to_the_one_kpi_of_a_table(tmp_path):
    text = series("cell,Unit,Throughput", "A,Mbps,1.5", "A,kbps,900")
    assert [row[3] for row in rows(opened(tmp_path, text))] == [
        {"throughput": 1.5},
        {"throughput": 0.9},
    ]


def test_long_tables_are_merged_across_files_with_their_units(tmp_path):
    rate = series("cell,Counter,Value,Unit", "A,rate,1.5,Mbps", "A,rate,900,kbps", "A,rate,2,Mbps")
    cqi = series("cell,kpi,value", "A,CQI,9", "A,pci,1", "A,cqi,-1").replace("000,A", "004,A")
    assert rows(opened(tmp_path, rate, cqi)) == [
        (T0, "A", None, {"rate": 1.5, "cqi": 9}),
        (T0 + 1000, "A", None, {"rate": 0.9, "cqi": None}),
        (T0 + 2000, "A", None, {"rate": 2, "cqi": None}),
    ]


def test_a_wide_table_with_columns_called_name_and_value_stays_wide(tmp_path):
    assert opened(tmp_path, series("name,value,cqi", "a,1,9", "a,2,8")).kpis == ["value", "cqi"]


def test_influxdbs_tables_may_have_different_columns(tmp_path):
    text = (
        "#group,false,false,false,false,true,true\r\n"
        "#datatype,string,long,dateTime:RFC3339,double,string,string\r\n#default,_result,,,,,\r\n"
        ",result,table,_time,_value,_field,cell\r\n,,0,2026-06-25T11:42:56Z,1.5,rate,A\r\n\r\n"
        "#group,false,false,true,true,true,false,false\r\n"
        "#datatype,string,long,string,string,string,dateTime:RFC3339,long\r\n"
        "#default,_result,,,,,,\r\n,result,table,_field,band,cell,_time,_value\r\n"
        ",,1,users,78,A,2026-06-25T11:42:56Z,7\r\n\r\n"
    )
    assert rows(opened(tmp_path, text)) == [(T0, "A", None, {"rate": 1.5, "users": 7})]
