"""One field as a number, an id or a label, in the forms that people and programs use."""

import math
import re
import unicodedata
from typing import Any

from ranwatch.codecs import names, units

MISSING = ("", "-", "--", "?", "n/a", "N/A", "#N/A", "na", "NA", "null", "NULL", "None")
_WORDS = {word.lower(): math.nan for word in MISSING} | {"true": 1.0, "false": 0.0}
_WORDS |= dict.fromkeys(["—", "–", "∞", "-∞", "#div/0!", "#value!", "#num!", "<na>"], math.nan)
_WORDS |= dict.fromkeys(["nil", "/0"], math.nan)  # Huawei: not measured, and divided by zero
# As consoles and Grafana shorten numbers. A lower-case m is a metre, and 4G is not a number.
_SUFFIXES = {"k": 3, "K": 3, "M": 6, "Mil": 6, "G": 9, "Bil": 9, "T": 12, "u": -6, "n": -9}
_GENERATION = re.compile("[2-6]G")
_NUMBER = re.compile(
    r"([-+(]?) ?(\d[\d.,' ]{0,40}?|[.,]\d+)(e[-+]?\d+)?([-)]?) ?"
    rf"(?:(?-i:({'|'.join(_SUFFIXES)}))|({units.FIELD_UNIT}))?",
    re.IGNORECASE,
)
_GROUPED = {mark: re.compile(rf"[1-9]\d{{0,2}}(?:[{mark}' ]\d{{3}})+") for mark in ".,"}
_WHOLE = re.compile(r"([1-9]\d{0,2}(?:[,\s]\d{3})+|-?\d+)(?:[.,]0+)?")
_NORMAL = {"normal", "benign", "no", "n", "ok", "good", "none", "clean", "off", "healthy"}
_ANDROID_UNAVAILABLE = 2**31 - 1  # what drive-test apps log for a value that the modem did not give
_NO_SIGNAL = -200  # the same in G-NetTrack
_RADIO = {"rsrp", "rsrq", "rssi", "rscp", "sinr", "snr", "rssnr", "lterssi"}


def number(field: Any, decimal: str = ".") -> tuple[float, str | None] | None:
    """The value, NaN if missing, and any unit written after it; None if it is not a number.

    `decimal` is the file's decimal mark, which decides only what is ambiguous, such as `1,234`.
    """
    if field is None:
        return math.nan, None
    if not isinstance(field, str | int | float):
        return None
    try:
        if not isinstance(field, str) or not ("_" in field or (decimal != "." and "." in field)):
            return float(field), None
    except OverflowError:
        return math.nan, None
    except ValueError:
        pass
    text = unicodedata.normalize("NFKC", str(field)[:80]).strip().replace("−", "-")
    if text.lower() in _WORDS:
        return _WORDS[text.lower()], None
    found = _NUMBER.fullmatch(text)
    if not found or (found[1] == "(") != (found[4] == ")") or _GENERATION.fullmatch(text):
        return None
    for mark, grouping in ((".", ","), (",", "."))[:: 1 if decimal == "." else -1]:
        whole, _, fraction = found[2].strip().partition(mark)
        if _GROUPED[grouping].fullmatch(whole):
            whole = re.sub(r"\D", "", whole)
        if (whole + fraction).isdecimal():
            value = float(
                f"{whole}.{fraction}e{int((found[3] or 'e0')[1:]) + _SUFFIXES.get(found[5], 0)}"
            )
            return -value if found[1] in ("-", "(") or found[4] else value, found[6]
    return None


def placeholders(kpi: str) -> tuple[float, float]:
    """A KPI's negative and positive value that mean "no measurement". NaN where it has none."""
    words = names.canonical(kpi).split("_")
    if words == ["pusch", "rsrp", "db"]:
        return -99.9, math.nan
    if words[-1] == "cqi":
        return -1, _ANDROID_UNAVAILABLE
    if words in (["level"], ["qual"]) or not _RADIO.isdisjoint(words):
        return _NO_SIGNAL, _ANDROID_UNAVAILABLE
    return math.nan, _ANDROID_UNAVAILABLE if "ta" in words else math.nan


def identity(field: Any) -> str | None:
    """An id as stable text: 17921, 17921.0 and " 17,921" are one UE. None if there is none."""
    if field is None or field != field:
        return None
    if isinstance(field, int) or (isinstance(field, float) and field.is_integer()):
        return str(int(field))
    if field and isinstance(field, str) and field.isdecimal():
        return field
    text = unicodedata.normalize("NFC", str(field).strip().strip("\0"))
    if whole := _WHOLE.fullmatch(text):
        return re.sub(r"[^-\d]", "", whole[1])
    return None if text in MISSING or text == "nan" else text


def label(field: Any) -> float:
    """1 anomalous, 0 normal, NaN not labelled. A number other than 0, or a fault's name, is 1."""
    if isinstance(field, str) and field.strip().lower() in _NORMAL:
        return 0.0
    value, _ = number(field) or (1.0, None)
    return 1.0 if value > 0 else value
