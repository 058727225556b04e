"""What differs between installations: the Prometheus job, and where the links lead."""

import re
from dataclasses import astuple, dataclass, field, fields

# These go into PromQL strings, Go templates, Grafana's links, JSON and YAML as they are.
_ALLOWED = re.compile(r"[\w.~:/?&=%@+-]+", re.ASCII)


@dataclass(frozen=True)
class Site:
    """The rules and the dashboards are written for DEFAULT, and `localized` adapts their text."""

    job: str = field(default="ranwatch", metadata={"help": "the workers' job in Prometheus"})
    console_url: str = field(
        default="http://127.0.0.1:8480",
        metadata={"help": "the console's address, for links in alerts"},
    )
    grafana_url: str = field(
        default="http://127.0.0.1:3000", metadata={"help": "Grafana's address, for links in alerts"}
    )
    runbook_url: str = field(
        default="docs/runbook.md", metadata={"help": "your copy of docs/runbook.md"}
    )

    def __post_init__(self) -> None:
        for setting, value in zip(fields(self), astuple(self), strict=True):
            if not _ALLOWED.fullmatch(value):
                raise ValueError(
                    f"--{setting.name.replace('_', '-')} {value!r}: "
                    "use only letters, digits and . ~ : / ? & = % @ + - _"
                )

    def localized(self, json_text: str) -> str:
        new = dict(zip(DEFAULT._in_json(), self._in_json(), strict=True))
        return re.sub("|".join(map(re.escape, new)), lambda old: new[old[0]], json_text)

    def _in_json(self) -> list[str]:
        jobs = rf"job=\"{self.job}\"", rf"job=\"{self.job}-retrain\""
        urls = self.console_url, self.grafana_url
        return [*jobs, *(url.rstrip("/") for url in urls), self.runbook_url]


DEFAULT = Site()
