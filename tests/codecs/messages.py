"""One message of each format, with made-up values, and the reports that it holds."""

import json

TS = 1_772_366_400_250  # 2026-03-01 12:00:00.250 UTC


def older_srsran(ts=TS, ues=({"pci": 1, "rnti": 17921, "cqi": 12},)):
    message = {"timestamp": ts / 1000, "ue_list": [{"ue_container": ue} for ue in ues]}
    return json.dumps(message, indent=2) + "\n"


def newer_srsran(*cells, time="2026-03-01T12:00:00.250"):
    return json.dumps({"timestamp": time, "cells": cells})


def group(counters, *results, **more):
    measured = {"measObjInstId": "NRCellDU=1", "measResults": results, **more}
    return {"measTypes": {"sMeasTypesList": counters}, "measValuesList": [measured]}


def ves(*groups, end=TS * 1000, **more):
    header = {"domain": "perf3gpp", "sourceName": "du1", "lastEpochMicrosec": end}
    fields = {
        "perf3gppFieldsVersion": "1.0",
        "measDataCollection": {"measInfoList": groups, **more},
    }
    return json.dumps({"event": {"commonEventHeader": header, "perf3gppFields": fields}})


UNMEASURED = dict.fromkeys(["cqi", "pusch_snr_db", "pucch_snr_db"])
MEASURED = {"cqi": 12, "pusch_snr_db": 18.5, "pucch_snr_db": 9}
EXAMPLES = {
    "native": (
        f'{{"ts": {TS}, "cell": "c1", "ue": 17921, '
        f'"kpis": {{"CQI": 12, "x": NaN, "b": -Infinity}}}}',
        [(TS, "c1", "17921", {"CQI": 12, "x": None, "b": None})],
    ),
    "native with text for numbers, seconds and an empty UE": (
        f'{{"ts": {TS / 1000}, "cell": "c1", "ue": "", "kpis": {{"cqi": "12"}}}}',
        [(TS, "c1", None, {"cqi": 12})],
    ),
    "VES with two groups of counters": (
        ves(
            group(["RRU.PrbUsedDl", "DRB.UEThpDl"], {"p": 2, "sValue": "9"}, {"p": 1, "iValue": 3}),
            group(["RRC.ConnMean"], {"p": 1, "rValue": 1.5}),
            group(["RRC.ConnMax"], {"p": 1, "sValue": "4"}, suspectFlag="true"),
        ),
        [
            (
                TS,
                "du1/NRCellDU=1",
                None,
                {"RRU.PrbUsedDl": 3, "DRB.UEThpDl": 9, "RRC.ConnMean": 1.5, "RRC.ConnMax": None},
            )
        ],
    ),
    "VES from ONAP's mapper, which writes milliseconds": (
        ves(group(["a"], {"p": 1, "sValue": "3"}), end=TS, measuredEntityDn="ManagedElement=du1"),
        [(TS, "ManagedElement=du1/NRCellDU=1", None, {"a": 3})],
    ),
    "srsRAN 24.10": (
        older_srsran(
            ues=[
                {"pci": 1, "rnti": 17921, "cqi": 12, "ri": 2, "dl_mcs": 0, "ta_ns": "520"},
                {"pci": 1, "rnti": 17922, "cqi": 0, "ri": 0, "dl_mcs": 21, "ta_ns": "n/a"},
            ]
        ),
        [
            (TS, "1", "17921", {"cqi": 12, "ri": 2, "dl_mcs": 0, "ta_ns": 520}),
            (TS, "1", "17922", {"cqi": None, "ri": None, "dl_mcs": 21, "ta_ns": None}),
        ],
    ),
    "srsRAN 25.10": (
        newer_srsran(
            {
                "cell_metrics": {"pci": 1},
                "ue_list": [
                    {"ue": 0, "rnti": 17921, "cqi": -1, "pusch_rsrp_db": -99.900002, "ta_ns": 0},
                    {"ue": 1, "rnti": 17922, "pusch_rsrp_db": -20, "ta_ns": 5, **MEASURED},
                ],
            },
            {"cell_metrics": {"pci": 2}},
        ),
        [
            (TS, "1", "17921", {**UNMEASURED, "pusch_rsrp_db": None, "ta_ns": None}),
            (TS, "1", "17922", {**MEASURED, "pusch_rsrp_db": -20, "ta_ns": 5}),
            (TS, "2", None, None),
        ],
    ),
    "flat JSON": (
        '{"Time": "2026-03-01T13:00:00.25+01:00", "Cell ID": 7, "IMSI": "001010000000001", '
        '"rnti": 70, "lat": 52.5, "BLER (%)": "12%", "dl": {"MCS": 9}, "CQI": -1, "mode": "SA"}',
        [(TS, "7", "001010000000001", {"bler": 12, "dl_mcs": 9, "cqi": None})],
    ),
    "Telegraf JSON": (
        '{"name": "ue", "tags": {"host": "lab", "pci": "1", "rnti": "17921", "numerology": "1"}, '
        '"fields": {"cqi": 12, "ue": 0, "dl_brate": 8400000}, "timestamp": 1772366400}\n',
        [(TS - 250, "lab/1", "17921", {**UNMEASURED, "cqi": 12, "dl_brate": 8.4e6})],
    ),
    "Telegraf batch": (
        '{"metrics": [{"name": "cpu", "tags": {"host": "lab"}, "fields": {"idle": 9}, '
        f'"timestamp": {TS}}}, {{"name": "kpm", "tags": {{"cell": "c1"}}, "fields": {{"prbs": 9}}, '
        f'"timestamp": {TS}}}]}}',
        [(TS, "c1", None, {"prbs": 9})],
    ),
    "line protocol": (
        f"ue,host=lab,pci=1,rnti=17921 cqi=12i,dl_brate=8.4e6,bsr=3u {TS}000000\n",
        [(TS, "lab/1", "17921", {**UNMEASURED, "cqi": 12, "dl_brate": 8.4e6, "bsr": 3})],
    ),
    "line protocol with escapes": (
        rf'my\ kpis,cell=north\,\ 1,ue=a\=b note="say \"x=1, y\"",dl\ mcs=9,up=true {TS}000000',
        [(TS, "north, 1", "a=b", {"dl_mcs": 9, "up": 1})],
    ),
    "srsRAN's own Influx points": (
        f"ue_info,pci=1,rnti=4601 cqi=0,dl_mcs=3 {TS}000000",
        [(TS, "1", "17921", {"cqi": None, "dl_mcs": 3})],
    ),
    "ueMeasReport": (
        '{"ueMeasReport": {"du-id": 1001, "measTimeStampRf": "2026-03-01T12:00:00.250", '
        '"ueMeasReportList": [{"ue-id": "Car-2", "nrCellIdentity": "c1/B2", "x": 3, '
        '"servingCellRfReport": {"rsrp": -86}, "throughput": 0.25, "neighbourCellList": '
        '[{"nbCellIdentity": "c2/B2", "nbCellRfReport": {"rsrp": -92}}]}]}}',
        [(TS, "c1/B2", "Car-2", {"rsrp": -86, "throughput": 0.25, "rsrp_nb0": -92})],
    ),
}
