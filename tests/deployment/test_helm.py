"""The Helm chart: on a real API server, and with each container's own command."""

import base64
import json
import re
import socket
import subprocess
import tomllib
import uuid
from urllib.request import Request

import pytest
import yaml
from typer.main import get_command

from grafana import generate
from grafana.site import Site
from ranwatch.cli import build
from ranwatch.kafka.connection import client_config
from ranwatch.settings import KafkaSettings
from ranwatch.simulator import Simulation, SimulationSettings
from tests.deployment.pods import Pod
from tests.servers.kubernetes import ApiServer, Etcd, helm
from tests.servers.process import ROOT, eventually
from tests.servers.prometheus import get, promtool
from tests.worker.rig import traffic

CHART = ROOT / "deploy" / "helm" / "ranwatch"
LEAST = {
    "image": {"repository": "registry.example.net/ranwatch"},
    "kafka": {"broker": "kafka:9092"},
    "console": {"passwordSecret": {"name": "console"}},
}
ODD_CELL = 'north: "1" $(HOME) #é'
EVERYTHING = {
    "image": LEAST["image"] | {"pullSecrets": ["registry"]},
    "kafka": {
        "broker": "a:9092,b:9092",
        "saslUser": "me",
        **{f"{it}Secret": {"name": "kafka"} for it in ("ca", "client", "password", "config")},
        "properties": {"client.rack": "a", "metadata.max.age.ms": 1_800_000, "check.crcs": True},
    },
    "line": 1.5,
    "cellLines": {ODD_CELL: 3},
    "bridge": {
        "sites": {
            "north": {"source": "ws://gnb:8001"},
            "south": {"source": "udp://0.0.0.0:55555", "serviceType": "NodePort"},
        }
    },
    "monitoring": {
        "prometheusOperator": True,
        "dashboards": True,
        "labels": {"release": "prometheus"},
        "job": "ran/west",
        "consoleUrl": "https://noc.example.net/",
        "grafanaUrl": "https://example.net/grafana",
        "runbookUrl": "https://example.net/wiki?page=ran&view=1",
    },
}


def values_file(folder, values):
    (path := folder / "values.json").write_text(json.dumps(LEAST | values))
    return f"--values={path}"


def rendered(folder, values, chart=CHART):
    text = helm("template", "ranwatch", chart, values_file(folder, values), folder=folder).stdout
    return {(it["kind"], it["metadata"]["name"]): it for it in yaml.safe_load_all(text) if it}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """It knows the Prometheus Operator's kinds, but not their schemas."""
    folder = tmp_path_factory.mktemp("cluster")
    with Etcd(folder / "etcd") as etcd, ApiServer(folder / "api", etcd) as server:
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True}
        for kind in ("PodMonitor", "PrometheusRule"):
            plural, group = f"{kind.lower()}s", "monitoring.coreos.com"
            spec = {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
            }
            spec["versions"] = [version | {"schema": {"openAPIV3Schema": schema}}]
            definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
            server.ask("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
        yield server


class Release:
    """In a new namespace, which enforces the strictest Pod Security Standard."""

    def __init__(self, cluster, folder):
        self.cluster, self.folder, self.namespace = cluster, folder, f"n{uuid.uuid4().hex[:8]}"
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        cluster.ask("/api/v1/namespaces", {"metadata": {"name": self.namespace, "labels": labels}})

    def helm(self, *arguments):
        return self.cluster.helm(*arguments, f"--namespace={self.namespace}")

    def install(self, values):
        self.helm("upgrade", "--install", "ran", CHART, values_file(self.folder, values))

    def stored(self, kind, api="api/v1"):
        """By component."""
        items = self.cluster.ask(f"/{api}/namespaces/{self.namespace}/{kind}")["items"]
        return {it["metadata"]["labels"]["app.kubernetes.io/component"]: it for it in items}

    def deployments(self):
        return self.stored("deployments", "apis/apps/v1")


@pytest.fixture
def release(cluster, tmp_path):
    return Release(cluster, tmp_path)


def test_it_installs_upgrades_and_uninstalls_and_keeps_its_volumes(release):
    release.install({})
    assert release.deployments().keys() == {"worker", "console", "retrain"}
    release.install(EVERYTHING)
    pods = {name: it["spec"]["template"] for name, it in release.deployments().items()}
    assert pods.keys() == {"worker", "console", "retrain", "bridge-north", "bridge-south"}
    path = f"/api/v1/namespaces/{release.namespace}/pods?dryRun=All"
    for name, pod in pods.items():
        pod["metadata"]["name"] = name
        release.cluster.ask(path, pod)
        for container in pod["spec"]["containers"] + pod["spec"].get("initContainers", []):
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert container["resources"]["limits"].keys() == {"cpu", "memory"}
            assert container["image"].endswith("-train") == (name == "retrain")

    def selected(labels, port):
        return [
            name
            for name, pod in pods.items()
            if labels.items() <= pod["metadata"]["labels"].items()
            and port in [it["name"] for it in pod["spec"]["containers"][0].get("ports", [])]
        ]

    services = release.stored("services")
    monitors = release.stored("podmonitors", "apis/monitoring.coreos.com/v1")
    assert (services.keys(), monitors.keys()) == (
        {"console", "bridge-south"},
        {"worker", "retrain"},
    )
    for name, it in services.items():
        assert selected(it["spec"]["selector"], it["spec"]["ports"][0]["targetPort"]) == [name]
    for name, it in monitors.items():
        [endpoint] = it["spec"]["podMetricsEndpoints"]
        assert selected(it["spec"]["selector"]["matchLabels"], endpoint["port"]) == [name]
    pods["worker"]["spec"]["securityContext"]["runAsUser"] = 0
    with pytest.raises(ValueError, match="violates PodSecurity"):
        release.cluster.ask(path, pods["worker"])

    release.helm("uninstall", "ran")
    claims = release.stored("persistentvolumeclaims")
    assert not release.deployments() and claims.keys() == {"models", "console"}
    assert not any("deletionTimestamp" in claim["metadata"] for claim in claims.values())


def test_the_pods_train_a_first_model_show_an_incident_and_lose_nothing_in_restarts(
    release, rig, tmp_path
):
    kafka = {"broker": rig.kafka.broker, "topic": rig.kafka.topic, "outputPrefix": rig.name}
    quick = ["--commit-seconds=0.5", "--session-seconds=3", "--cell-timeout-seconds=3600"]
    release.install(
        {
            "kafka": kafka | {"configSecret": {"name": "kafka"}},
            "worker": {"extraArgs": quick},
            "bridge": {"sites": {"south": {"source": "udp://0.0.0.0:55555"}}},
        }
    )
    secrets = {"console": {"password": "h0rse"}, "kafka": {"client.properties": "client.rack=a"}}
    scratch = tmp_path / "scratch"
    pods = {name: Pod(tmp_path, it, secrets, scratch) for name, it in release.deployments().items()}

    def start(name):
        pod = rig.enter_context(pods[name])
        eventually(lambda: pod.passes("startup"), 180, f"{name} to start; see {pod.log}")
        return pod

    worker = start("worker")
    assert worker.passes("liveness") and not worker.passes("readiness")
    rig.send(Simulation(SimulationSettings(seconds=70, cells=2, ues=3, faults=False)).batches())
    retrain = start("retrain")
    eventually(lambda: worker.passes("readiness"), 240, f"a first model; see {retrain.log}")
    assert worker.passes("liveness") and retrain.passes("readiness")
    retrain.stop()
    assert list(scratch.glob("numba/**/*.nbi"))

    rig.model, rig.workers = worker.volumes["models"] / "live", [worker]
    later = list(traffic(78, cells=2))

    def send(*seconds):
        rig.send(it for it in later if (it.ts[0] - later[0].ts[0]) // 1000 in seconds)

    send(70, 71, 72, 73)  # an incident opens in the last
    rig.drained()
    send(74)
    worker.kill()
    start("worker")
    send(75)
    rig.drained()
    worker.stop()
    send(76, 77)
    start("worker")
    rig.assert_undisturbed()
    worker.stop()

    console = start("console")
    login = {"Authorization": f"Basic {base64.b64encode(b'me:h0rse').decode()}"}
    request = Request(f"http://{console.address}/api/incidents", headers=login)
    published = {event["id"] for event in rig.read("incidents")}
    eventually(lambda: {event["id"] for event in json.loads(get(request))} == published)
    assert published and console.passes("readiness")
    with pytest.raises(OSError, match="401"):
        get(request.full_url)
    console.stop()

    bridge, before = rig.enter_context(pods["bridge-south"]), sum(rig.ends())
    report = {"timestamp": 1.8e9, "ue_list": [{"ue_container": {"pci": 1, "rnti": 1, "ri": 1}}]}
    with socket.socket(type=socket.SOCK_DGRAM) as gnb:
        bridge.says("Listening")
        gnb.sendto(json.dumps(report).encode(), ("127.0.0.1", bridge.ports[55555]))
    eventually(lambda: sum(rig.ends()) > before)
    bridge.stop()


def test_every_command_gets_the_values_as_its_own_settings(tmp_path):
    commands, settings = get_command(build()).commands, {}
    for (kind, name), it in rendered(tmp_path, EVERYTHING).items():
        if kind == "Deployment":
            [container] = it["spec"]["template"]["spec"]["containers"]
            assert not any("$" in text.replace("$$", "") for text in container["args"])
            command, *arguments = (text.replace("$$", "$") for text in container["args"])
            settings[name] = given = commands[command].make_context(command, arguments).params
            secrets = {
                f"/secrets/{volume['name']}/{item['path']}"
                for volume in it["spec"]["template"]["spec"]["volumes"]
                for item in volume.get("secret", {}).get("items", [])
            }
            files = "tls_ca", "tls_cert", "tls_key", "sasl_password_file", "kafka_config"
            assert {str(given[setting]) for setting in files} == secrets
            config = client_config(KafkaSettings(kafka_property=given["kafka_property"]))
            assert (config["metadata.max.age.ms"], config["check.crcs"]) == ("1800000", "true")
    for name in ("ranwatch-worker", "ranwatch-retrain"):
        assert (settings[name]["line"], *settings[name]["cell_line"]) == (1.5, f"{ODD_CELL}=3")
    assert settings["ranwatch-bridge-north"]["frames"]


def test_the_rules_and_dashboards_are_those_that_the_generator_writes_for_the_values(tmp_path):
    objects, values = rendered(tmp_path, EVERYTHING), EVERYTHING["monitoring"]
    site = Site(*(values[name] for name in ("job", "consoleUrl", "grafanaUrl", "runbookUrl")))
    expected = {path.name: text for path, text in generate.files(site).items()}
    rules = objects["PrometheusRule", "ranwatch-alerts"]["spec"]
    assert rules == yaml.safe_load(expected.pop("alerts.yml"))
    boards = objects["ConfigMap", "ranwatch-dashboards"]["data"]
    assert {name: json.loads(text) for name, text in boards.items()} == {
        f"ranwatch-{name}": json.loads(text) for name, text in expected.items()
    }
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(rules))
    subprocess.run([promtool(), "check", "rules", tmp_path / "rules.yml"], check=True)
    queried = set(re.findall(r'job=\\"(.*?)\\"', json.dumps(rules)))
    scraped = {
        it["spec"]["podMetricsEndpoints"][0]["relabelings"][0]["replacement"]
        for (kind, _), it in objects.items()
        if kind == "PodMonitor"
    }
    assert "ran/west" in queried and queried <= scraped


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"kafka": {}}, "Set kafka.broker"),
        ({"image": {}}, "Set image.repository"),
        ({"console": {}}, "Set console.passwordSecret.name"),
        ({"kafka": {"broker": "a:1", "tsl": True}}, "'tsl' not allowed"),
        ({"kafka": {"broker": "a:1", "saslUser": "me"}}, "kafka.passwordSecret.name"),
        ({"kafka": {"broker": "a:1", "properties": {"ssl.key.password": "h0rse"}}}, "is a secret"),
        ({"monitoring": {"job": 'a"b'}}, "/monitoring/job"),
        ({"bridge": {"sites": {"north": {"source": "gnb:8001"}}}}, "/bridge/sites/north/source"),
    ],
)
def test_a_missing_or_wrong_value_is_named(tmp_path, values, words):
    said = helm("template", CHART, values_file(tmp_path, values), folder=tmp_path, status=1).stderr
    assert words in said and "h0rse" not in said


def test_the_packaged_chart_has_the_projects_version_and_the_example_values_work(tmp_path):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    helm("lint", "--strict", CHART, values_file(tmp_path, EVERYTHING), folder=tmp_path)
    helm("package", CHART, "--destination", tmp_path, folder=tmp_path)
    package = tmp_path / f"ranwatch-{version}.tgz"
    assert rendered(tmp_path, EVERYTHING, package) == rendered(tmp_path, EVERYTHING)
    for block in re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text()):
        worker = rendered(tmp_path, yaml.safe_load(block))["Deployment", "ranwatch-worker"]
        assert worker["spec"]["template"]["spec"]["containers"][0]["image"].endswith(f":{version}")
