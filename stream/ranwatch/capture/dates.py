"""A column of dates in text, as epoch milliseconds. A date with no zone is UTC."""

import re

import numpy as np

from ranwatch.capture import database
from ranwatch.capture.blocks import objects
from ranwatch.errors import CaptureError

_DAYS = {
    "year first": ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y_%m_%d", "%Y%m%d"],
    "month named": [
        day.replace("%b", month)
        for day in ("%d %b %Y", "%d-%b-%y", "%d-%b-%Y", "%d/%b/%Y", "%b %d %Y")
        for month in ("%b", "%B")
    ],
    "dmy": ["%d/%m/%y", "%d/%m/%Y", "%d-%m-%Y", "%d.%m.%y", "%d.%m.%Y"],
    "mdy": ["%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y"],
}
_CLOCK = re.compile(
    r"(?P<join>^|[ T_:-]|(?<=^\d{8}))\d\d?(?P<mark>[:.\-_]?)\d\d"
    r"(?:(?P=mark)\d\d(?P<point>[._])?\d*)?"
    r"(?P<half> ?[AP]M)?(?P<zone> ?[+-]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE,
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d($|[T ]\d\d?:(?!.*[AP]M))", re.IGNORECASE)
# Each spelling on the left becomes one that strptime has a format for.
_TIDYING = [
    (r"(:\d\d:\d\d)[,:](\d+)( |Z|$)", r"\1.\2\3"),
    (r"(\.\d{6})\d+", r"\1"),
    (r"[, @]+", " "),
    (r"^ | ?(Z|UTC|GMT)? ?$", ""),
    (r"^(Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]* ", ""),
    (r" (\d\d:[\d:.]+)(?: UTC| GMT)? (\d{4})$", r" \2 \1"),
]
_DAY_MS = 86_400_000
_DAYS_FROM_1900 = 25567  # to 1970: strptime puts a time with no date in 1900


class Dates:
    """Learns a file's spelling from its first dates, and holds the file to it."""

    def __init__(self, order: str | None, zone: str | None) -> None:
        self._order = order  # "dmy" or "mdy", where the user said
        self._database = database.connect().execute("SET TimeZone = ?", [zone or "UTC"])
        self._query: str | None = None
        self.time_of_day = False

    def ms(self, texts: list[str]) -> np.ndarray:
        """(n,) float, NaN where a text is not a date."""
        self._database.register("texts", {"text": objects(texts)})
        if self._query is None:
            self._query = self._learn(texts)
        return self._run(self._query)

    def _run(self, query: str) -> np.ndarray:
        return database.unmasked(self._database.execute(query).fetchnumpy()["ms"])

    def _learn(self, texts: list[str]) -> str:
        written = texts[len(texts) // 2]
        iso = "SELECT epoch_us(try_cast(text AS TIMESTAMPTZ)) / 1e3 AS ms FROM texts"
        if _ISO.match(written.strip()) and 2 * np.isfinite(self._run(iso)).sum() > len(texts):
            return iso
        example = written[:100]
        for spelling, tidy in _TIDYING:
            example = re.sub(spelling, tidy, example)
        if re.fullmatch(r"\d\d?:\d\d:\d\d(\.\d+)?( ?[AP]M)?", example, re.IGNORECASE):
            self.time_of_day = True
            return _query([""], example, _DAYS_FROM_1900 * _DAY_MS)

        orders = [self._order] if self._order else ["dmy", "mdy"]
        orders = ["year first"] if re.match(r"\d{4}", example) else orders
        orders = ["month named"] if re.search("[A-Za-z]{3}", example) else orders
        queries = [_query(_DAYS[order], example) for order in orders]
        if len(queries) == 1:
            return queries[0]
        by_day, by_month = map(self._run, queries)
        lead = np.isfinite(by_day).sum() - np.isfinite(by_month).sum()
        if not lead and not np.array_equal(by_day, by_month, equal_nan=True):
            raise CaptureError(
                f'its dates, such as "{written[:40]}", could have the day or the month first.\n'
                "Say which: --date-order dmy or --date-order mdy"
            )
        return queries[int(lead < 0)]


def _query(days: list[str], example: str, added_ms: int = 0) -> str:
    """Tries each of `days` before a clock that is spelt like the example's."""
    formats = days
    if clock := _CLOCK.search(example):
        half, zone = (
            re.sub(r"\w+", "%p", clock["half"] or ""),
            re.sub(r"\S+", "%z", clock["zone"] or ""),
        )
        minutes = f"{clock['join']}{'%I' if half else '%H'}{clock['mark']}%M"
        seconds = [f"{clock['mark']}%S{clock['point'] or '.'}%f", f"{clock['mark']}%S", ""]
        formats = [f"{day}{minutes}{it}{half}{zone}" for day in days for it in seconds] + days
    text = "text"
    for spelling, tidy in _TIDYING:
        text = f"regexp_replace({text}, '{spelling}', '{tidy}', 'g')"
    listed = ", ".join(f"'{it}'" for it in formats if it)
    moment = f"try_strptime({text}, [{listed}]){'' if added_ms else '::TIMESTAMPTZ'}"
    return f"SELECT epoch_us({moment}) / 1e3 + {added_ms} AS ms FROM texts"
