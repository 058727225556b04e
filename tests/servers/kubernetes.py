"""A real Kubernetes API server on etcd. It validates and stores objects, and runs no pods."""

import json
import secrets
import ssl
import subprocess
from contextlib import suppress
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from tests.servers.process import Server, eventually, free_port, program


def helm(*arguments, folder, status=0, kubeconfig="absent"):
    """It sees only `folder`, and never the user's own cluster or settings."""
    path = program("helm", install="micromamba install -c conda-forge kubernetes-helm")
    variables = {"HOME": str(folder), "KUBECONFIG": str(folder / kubeconfig)}
    done = subprocess.run(
        [path, *map(str, arguments)], env=variables, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


class Etcd(Server):
    ready_line = "ready to serve client requests"

    def __init__(self, folder):
        super().__init__(folder)
        self.url, self.peer_url = (f"http://127.0.0.1:{free_port()}" for _ in range(2))

    def command(self):
        return [
            program("etcd", install="micromamba install -c conda-forge etcd"),
            *(f"--{kind}-client-urls={self.url}" for kind in ("listen", "advertise")),
            *(f"--{kind}-peer-urls={self.peer_url}" for kind in ("listen", "initial-advertise")),
            f"--initial-cluster=default={self.peer_url}",
        ]


class ApiServer(Server):
    ready_line = "Serving securely"

    def __init__(self, folder, etcd):
        super().__init__(folder)
        self.etcd, self.port, self.token = etcd, free_port(), secrets.token_hex(16)
        self.url = f"https://127.0.0.1:{self.port}"
        self.certificate = self.folder / "apiserver.crt"  # it makes its own

    def command(self):
        openssl = program("openssl", install="apt-get install openssl")
        key = self.folder / "accounts.key"
        subprocess.run([openssl, "genrsa", "-out", key, "2048"], check=True, capture_output=True)
        (self.folder / "tokens.csv").write_text(f"{self.token},test,test,system:masters\n")
        cluster = {"server": self.url, "certificate-authority": str(self.certificate)}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (self.folder / "kubeconfig").write_text(json.dumps(config))
        return [
            program(
                "kube-apiserver", install="micromamba install -c conda-forge kubernetes-server"
            ),
            f"--etcd-servers={self.etcd.url}",
            *("--bind-address=127.0.0.1", f"--secure-port={self.port}", "--cert-dir=."),
            *("--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
            *("--token-auth-file=tokens.csv", "--authorization-mode=RBAC"),
            *(f"--service-account-{kind}-file={key}" for kind in ("key", "signing-key")),
            f"--service-account-issuer={self.url}",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--disable-admission-plugins=ServiceAccount",  # no controller makes the default one
        ]

    def start(self):
        def is_ready():
            with suppress(OSError, ValueError):
                return self.ask("/api/v1/namespaces/default")

        super().start()
        try:
            eventually(is_ready, what=f"the API server to be ready; see {self.log}")
        except BaseException:
            self.kill()
            raise
        return self

    def ask(self, path, body=None):
        """GET, or with a `body` POST. A refusal is a ValueError."""
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        request = Request(self.url + path, body and json.dumps(body).encode(), headers)
        https = HTTPSHandler(context=ssl.create_default_context(cafile=self.certificate))
        try:
            with build_opener(ProxyHandler({}), https).open(request, timeout=30) as response:
                return json.load(response)
        except HTTPError as error:
            raise ValueError(f"{path}: {error.read().decode()}") from None

    def helm(self, *arguments, **options):
        return helm(*arguments, folder=self.folder, kubeconfig="kubeconfig", **options)
