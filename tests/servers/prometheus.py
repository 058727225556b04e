"""Prometheus and Alertmanager."""

import json
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from tests.servers.process import Server, free_port, program


def get(url):
    """The body at a local address, whatever proxy the environment names."""
    with build_opener(ProxyHandler({})).open(url, timeout=30) as response:
        return response.read().decode()


def promtool():
    return program("promtool", install="apt-get install prometheus")


class Configured(Server):
    """`config` is the contents of the server's YAML file, as a dict."""

    own_flags: tuple[str, ...]

    def __init__(self, folder, config, port=None):
        super().__init__(folder)
        self.address = f"127.0.0.1:{port or free_port()}"
        self.url = f"http://{self.address}"
        file = self.folder / "config.yml"
        file.write_text(json.dumps(config))
        self.flags = [f"--config.file={file}", f"--web.listen-address={self.address}"]
        self.flags += self.own_flags


class Prometheus(Configured):
    ready_line = "Server is ready to receive web requests"
    own_flags = ("--storage.tsdb.path=data",)

    @classmethod
    def scraping(cls, folder, *targets, rules=()):
        """One that scrapes each HOST:PORT every second, as the job `ranwatch`."""
        job = {"job_name": "ranwatch", "static_configs": [{"targets": targets}]}
        every = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        files = list(map(str, rules))
        return cls(folder, {"global": every, "scrape_configs": [job], "rule_files": files})

    def command(self):
        return [program("prometheus", install="apt-get install prometheus"), *self.flags]

    def api(self, path, **parameters):
        try:
            return json.loads(get(f"{self.url}/api/v1/{path}?{urlencode(parameters)}"))["data"]
        except HTTPError as error:
            raise ValueError(f"Prometheus refused {parameters}: {error.read().decode()}") from None

    def query(self, expression):
        """[(labels, value)], now."""
        result = self.api("query", query=expression)["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]

    def total(self, expression):
        """The sum over every series, or 0 where there is none."""
        return sum(value for _, value in self.query(expression))


class Alertmanager(Configured):
    ready_line = "Listening on"
    # Without the second, it would listen for its peers on every interface.
    own_flags = ("--storage.path=data", "--cluster.listen-address=")

    def command(self):
        names = "prometheus-alertmanager", "alertmanager"
        return [program(*names, install="apt-get install prometheus-alertmanager"), *self.flags]
