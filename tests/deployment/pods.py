"""Runs a Deployment's pod as local processes, since the API server has no nodes.

Commands, variables and mounts are the pod's own. Mounted paths become folders, and ports become
free ones on loopback. In a mount namespace, all but the pod's writable volumes is read-only.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.servers.process import ROOT, free_port, program, unavailable
from tests.servers.prometheus import get
from tests.worker.rig import WorkerProcess

# The arguments are: writable folders, --, paths whose file systems become read-only, --, a command.
_READ_ONLY = """
while [ "$1" != -- ]; do mount --bind "$1" "$1"; shift; done; shift
while [ "$1" != -- ]; do mount -o remount,bind,ro "$(findmnt -nfo TARGET -T "$1")"; shift; done
shift; exec "$@"
"""


class Pod(WorkerProcess):
    """`secrets` has the keys and values of each Secret. Claims are folders in `folder`."""

    ready_line = ""

    def __init__(self, folder, deployment, secrets, scratch):
        """`scratch` stands for its emptyDir. Pods share one, so that the engine compiles once."""
        self.spec = deployment["spec"]["template"]["spec"]
        [self.container] = self.spec["containers"]
        self.ports = {it["containerPort"]: free_port() for it in self.container.get("ports", [])}
        self.secrets, self.volumes = secrets, {}
        for volume in self.spec["volumes"]:
            claim = volume.get("persistentVolumeClaim", {}).get("claimName")
            path = scratch if "emptyDir" in volume else folder / (claim or volume["name"])
            path.mkdir(exist_ok=True)
            for item in volume.get("secret", {}).get("items", []):
                (path / item["path"]).write_text(
                    secrets[volume["secret"]["secretName"]][item["key"]]
                )
            self.volumes[volume["name"]] = path
        super().__init__(folder / f"pod-{deployment['metadata']['name']}", None)

    def command(self):
        for container in self.spec.get("initContainers", []):
            subprocess.run(self._line(container), check=True)
        return self._line(self.container)

    def _line(self, container):
        mounts = container["volumeMounts"]

        def local(text):
            for mount in mounts:
                folder = str(self.volumes[mount["name"]])
                text = re.sub(rf"(^|(?<==)){mount['mountPath']}\b", folder, text)
            for port, free in self.ports.items():
                text = re.sub(rf"(?<=[=:]){port}$", str(free), text)
            return text.replace("0.0.0.0", "127.0.0.1").replace("$$", "$")

        variables = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
            # What Kubernetes would set for Services of these names, were service links on.
            **{f"RANWATCH{it}_PORT": "tcp://127.0.0.1:1" for it in ("", "_METRICS", "_CONSOLE")},
        }
        for it in container.get("env", []):
            secret = it.get("valueFrom", {}).get("secretKeyRef")
            value = self.secrets[secret["name"]][secret["key"]] if secret else local(it["value"])
            variables[it["name"]] = value
        command = [*container.get("command", ["ranwatch"]), *container.get("args", [])]
        writable = [self.volumes[it["name"]] for it in mounts if not it.get("readOnly")]
        return [
            *("env", "-i", *(f"{name}={value}" for name, value in variables.items())),
            *read_only(writable, [ROOT, sys.prefix, self.folder, "/", "/tmp"]),
            *map(local, command),
        ]

    @property
    def address(self):
        [port] = self.ports.values()
        return f"127.0.0.1:{port}"

    def stop(self):
        """As the kubelet would, but it must end by itself within its grace period."""
        self.process.terminate()
        assert self.process.wait(self.spec["terminationGracePeriodSeconds"]) == 0, self.said

    def passes(self, kind):
        """Its startup, liveness or readiness probe."""
        probe = self.container[f"{kind}Probe"]["httpGet"]
        assert [port["name"] for port in self.container["ports"]] == [probe["port"]]
        assert self.process.poll() is None, self.said
        try:
            get(f"http://{self.address}{probe['path']}")
        except OSError:
            return False
        return True


def read_only(writable, others):
    """The start of a command line."""
    unshare = program("unshare", install="apt-get install util-linux")
    namespace = [unshare, "--mount", "--map-root-user"]
    if problem := subprocess.run([*namespace, "true"], capture_output=True, text=True).stderr:
        unavailable(f"this user may not make a mount namespace: {problem}")
    return [*namespace, "sh", "-ec", _READ_ONLY, "sh", *writable, "--", *others, "--"]
