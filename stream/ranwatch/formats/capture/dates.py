"""A column of dates in text, as epoch milliseconds. A date with no zone is UTC."""

import re

import numpy as np

from ranwatch.errors import CaptureError
from ranwatch.formats.capture import database
from ranwatch.formats.capture.blocks import objects

_DAYS = {
    "year first": ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y_%m_%d", "%Y%m%d"],
    "month named": [
        f"{weekday}{day}".replace("%b", month)
        for weekday in ("", "%a ")
        for day in ("%d %b %Y", "%d-%b-%y", "%d-%b-%Y", "%d/%b/%Y", "%b %d %Y")
        for month in ("%b", "%B")
    ],
    "dmy": ["%d/%m/%y", "%d/%m/%Y", "%d-%m-%Y", "%d.%m.%y", "%d.%m.%Y"],
    "mdy": ["%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y"],
}
_CLOCK = re.compile(
    r"(?:^|[ T_:-])(?P<h>\d\d?)(?P<mark>[:.\-_]?)(?P<m>\d\d)(?:(?P=mark)(?P<s>\d\d)"
    r"(?:(?P<point>[.,:_])\d+)?)?(?P<half> ?[AP]M)?(?P<zone> ?(?:Z|UTC|GMT)| ?[+-]\d\d:?\d\d)?$",
    re.IGNORECASE,
)
_DAY_MS = 86_400_000
_SQL = """
    SELECT epoch_us({parsed}) / 1e3 AS ms FROM (
        SELECT regexp_replace(regexp_replace(regexp_replace(
            trim(text), '(:\\d\\d:\\d\\d)[,:](\\d+)', '\\1.\\2'), ', ?| +', ' ', 'g'),
            '(\\.\\d{{6}})\\d+', '\\1') AS tidy
        FROM texts)"""


class Dates:
    """Learns a file's spelling from its first dates, and holds the file to it."""

    def __init__(self, order: str | None) -> None:
        self._order = order  # "dmy" or "mdy", where the user said
        self._database = database.connect()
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
        example = texts[len(texts) // 2].strip()
        if re.match(r"\d{4}-\d\d-\d\d([T ]\d\d?:\d\d(:\d\d(\.|$|[ Z+-])|$|[Z+-])|$)", example) and (
            not re.search("[AP]M", example, re.IGNORECASE)
        ):
            return "SELECT epoch_us(try_cast(text AS TIMESTAMPTZ)) / 1e3 AS ms FROM texts"
        if re.fullmatch(r"\d\d?:\d\d:\d\d([.,:]\d+)?( ?[AP]M)?", example, re.IGNORECASE):
            self.time_of_day = True
            return _query([""], example, "").replace("/ 1e3", f"/ 1e3 + {25567 * _DAY_MS}")
        readings = {}
        for order, days in _DAYS.items():
            query = _query(days, example, " T_-:")
            if order in (self._order or order, "year first", "month named"):
                readings[order] = query, self._run(query)
        most = max(np.isfinite(ms).sum() for _, ms in readings.values())
        fits = {order: it for order, it in readings.items() if np.isfinite(it[1]).sum() == most}
        if not re.match(r"\d{4}", example) and len(fits) > 1:
            fits.pop("year first", None)
        if most and "dmy" in fits and "mdy" in fits:
            (_, by_day), (_, by_month) = fits["dmy"], fits["mdy"]
            if not np.array_equal(by_day, by_month, equal_nan=True):
                raise CaptureError(
                    f'its dates, such as "{example}", could have the day or the month first.\n'
                    "Say which: --date-order dmy or --date-order mdy"
                )
        return next(iter(fits.values()))[0]


def _query(days: list[str], example: str, joins: str) -> str:
    """Tries each of `days` before a clock that is spelt like the example's."""
    clock = _CLOCK.search(example)
    formats = list(days)
    if clock:
        half = clock["half"] and clock["half"][:-2] + "%p"
        zone = clock["zone"] or ""
        zone = re.sub(r"[+-].*", "%z", zone)
        mark, point = clock["mark"], "_" if clock["point"] == "_" else "."
        minutes = f"{'%I' if half else '%H'}{mark}%M"
        tails = [f"{mark}%S{point}%f", f"{mark}%S", ""]
        join = example[clock.start()] if clock.start() and example[clock.start()] in joins else ""
        formats = [f"{d}{join}{minutes}{t}{half or ''}{zone}" for d in days for t in tails] + days
    listed = ", ".join(f"'{it}'" for it in formats if it)
    return _SQL.format(parsed=f"try_strptime(tidy, [{listed}])")
