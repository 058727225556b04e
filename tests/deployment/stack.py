"""Runs the services of docker-compose.yml as local processes, since no Docker engine is at hand.

Commands, variables and files are those that `docker compose config` gives. Only three things
change: addresses become loopback ports, mounted paths become folders, and intervals become 1 s.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import yaml

from tests.servers.kafka import Kafka, java
from tests.servers.process import ROOT, Command, eventually, free_port, program
from tests.servers.prometheus import Alertmanager, Prometheus

PORTS = 8480, 9090, 9092, 9093, 9464, 9465, 19092, 19093, 55555


def compose_config(**variables):
    compose = program("docker-compose", install="micromamba install -c conda-forge docker-compose")
    command = [compose, "--env-file", os.devnull, "config", "--format", "json"]
    text = subprocess.check_output(command, cwd=ROOT, env=variables, text=True)
    return json.loads(text.replace("$$", "$"))


class ImageKafka(Kafka):
    """Configured and formatted from its variables, by the class that does so in the image."""

    def __init__(self, folder, variables):
        super().__init__(folder)
        self.variables = variables

    def command(self):
        folders = ["-D", self.folder / "none", "-M", self.folder / "none", "-F", self.folder]
        setup = [*java(), "kafka.docker.KafkaDockerWrapper", "setup", *folders]
        subprocess.run(setup, env=self.variables, check=True)
        return [*java(), "kafka.Kafka", self.folder / "server.properties"]


class Service(Command):
    ready_line = ""


class Stack(ExitStack):
    def __init__(self, folder, **variables):
        super().__init__()
        self.folder = folder
        self.config = compose_config(**variables)
        self.ports = {port: free_port() for port in PORTS}
        self.services = {name: self._localised(name) for name in self.config["services"]}
        self.work = folder / "work"
        self.work.mkdir(exist_ok=True)

    def _local(self, text):
        text = re.sub(r"\b(kafka|alertmanager):(?=\d)", "127.0.0.1:", text)
        text = text.replace("0.0.0.0", "127.0.0.1")
        ports = "|".join(map(str, self.ports))
        return re.sub(rf'(?<=[:"/])({ports})\b', lambda port: str(self.ports[int(port[0])]), text)

    def _localised(self, name):
        service = self.config["services"][name]
        text = self._local(json.dumps(service))
        for mount in service["volumes"] + service.get("configs", []):
            source = self.folder / mount["source"]
            if mount.get("type") == "bind":  # a copy, which the test may change
                source = self.folder / f"{name}-{Path(mount['target']).name}"
                shutil.rmtree(source, ignore_errors=True)
                (shutil.copytree if Path(mount["source"]).is_dir() else shutil.copy)(
                    mount["source"], source
                )
            text = re.sub(rf'(?<=[ "=]){mount["target"]}\b', str(source), text)
        return json.loads(text)

    def _line(self, name, command):
        """As the image runs it: in /work, with ranwatch and python on the path."""
        variables = self.services[name]["environment"].items()
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        settings = [f"{key}={value}" for key, value in variables if value is not None]
        return ["env", "-C", self.work, f"PATH={path}", *settings, *command]

    def prepare(self):
        service = self.services["prepare"]
        line = self._line("prepare", service["entrypoint"] + service["command"])
        subprocess.run(line, check=True)

    def healthy(self, name):
        _, *test = self.services[name]["healthcheck"]["test"]
        if test[0] == "wget":  # the images have BusyBox's
            test.insert(0, program("busybox", install="apt-get install busybox"))
        elif test[0] == "python":
            test[0] = sys.executable
        return subprocess.run(test, capture_output=True).returncode == 0

    def start(self, name):
        """Starts a service, and waits for its own health check to pass."""
        server = self.enter_context(getattr(self, f"_{name}", self._ranwatch)(name))
        if "healthcheck" in self.services[name]:
            eventually(lambda: self.healthy(name), what=f"{name} to be healthy; see {server.log}")
        return server

    def _ranwatch(self, name):
        line = self._line(name, ["ranwatch", *self.services[name]["command"]])
        return Service(self.folder / f"{name}-server", line)

    def _kafka(self, name):
        return ImageKafka(self.folder / "kafka-server", self.services[name]["environment"])

    def _prometheus(self, name):
        folder = self.folder / "prometheus-prometheus"
        config = yaml.safe_load(self._local((folder / "prometheus.yml").read_text()))
        config["global"] = dict.fromkeys(config["global"], "1s")
        for job in config["scrape_configs"]:
            [lookup] = job.pop("dns_sd_configs")
            [service] = lookup["names"]
            assert service in ("worker", "retrain")
            if service in self.services:
                job["static_configs"] = [{"targets": [f"127.0.0.1:{self.ports[lookup['port']]}"]}]
        (folder / "prometheus.yml").write_text(json.dumps(config))
        return self._with_flags(Prometheus, name, 9090)

    def _alertmanager(self, name):
        [file] = self.config["services"][name]["configs"]
        (self.folder / file["source"]).write_text(self.config["configs"][file["source"]]["content"])
        return self._with_flags(Alertmanager, name, 9093)

    def _with_flags(self, kind, name, port):
        server = kind(self.folder / f"{name}-server", {}, self.ports[port])
        server.flags = self.services[name]["command"]
        return server
