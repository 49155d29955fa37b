"""The user's Docker set-up: credential helpers, ssh://, a proxy on the loopback, and the images."""

import base64
import json
import os
import shutil
import socketserver
import subprocess
import threading
import time
import uuid
from contextlib import closing
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

import pytest

from proofmill.evaluators.checks.items.checklist import browser_sandbox_for
from proofmill.evaluators.runtime import open_runtime
from proofmill.sandbox.backends import docker_engine
from proofmill.sandbox.backends.docker_containers import DockerBackend, environment_image
from proofmill.sandbox.backends.docker_engine import docker_client
from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.exec.protocol import (
    NoEngine,
    SandboxError,
    SandboxOptions,
    UnsupportedConfig,
)
from proofmill.sandbox.exec.tunnel import open_tunnel
from proofmill.sandbox.package_registries import online_variables
from proofmill.tasks.plan.model import Item
from proofmill.tasks.settings.model import Settings
from support.backends import require
from support.repos import write

HUB = "https://index.docker.io/v1/"
HELPERS = {
    "expired": (
        "echo 'ERROR: (gcloud.auth.docker-helper) There was a problem refreshing your current auth"
        " tokens: invalid_grant: Token has been expired or revoked.' >&2; exit 1"
    ),
    "garbled": "echo Please log in",
    "working": """echo '{"Username": "me", "Secret": "hunter2"}'""",
}
PROXY = """
import http.server
class Proxy(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"by proxy")
server = http.server.HTTPServer(("127.0.0.1", 0), Proxy)
print(server.server_port, flush=True)
server.serve_forever()
"""


class _Handler(BaseHTTPRequestHandler):
    def _answer(self):
        url = urlsplit(self.path)
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        endpoint = url.path.rpartition("/")[2]
        self.server.requests[endpoint] = (parse_qs(url.query), self.headers)
        status, body = self.server.answers.get(endpoint, (404, {"message": "No such image: x"}))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_GET = do_POST = _answer

    def log_message(self, *_):
        pass


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """Return a function that puts a shell script on PATH."""
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")

    def add(name, script):
        write(tmp_path, {f"bin/{name}": f"#!/bin/sh\n{script}\n"})
        (tmp_path / "bin" / name).chmod(0o755)

    return add


@pytest.fixture
def no_proxy(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)


@pytest.fixture
def engine(tmp_path_factory, tmp_path, monkeypatch, programs, no_proxy):
    """A stand-in for an engine. It keeps the last request to each endpoint."""
    for name, script in HELPERS.items():
        programs(f"docker-credential-{name}", script)
    path = str(tmp_path_factory.mktemp("e") / "s")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{path}")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    write(tmp_path, {"config.json": "{}"})
    with socketserver.UnixStreamServer(path, _Handler) as server:
        server.requests = {}
        server.answers = {
            "version": (200, {"ApiVersion": "1.41"}),
            "build": (200, {"stream": "Successfully built 0123456789ab\n"}),
        }
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def build(engine):
    """Build an image, and return the request's query and the logins that came with it."""
    docker_engine.build_system_image("name", "parent", ["jq"])
    query, headers = engine.requests["build"]
    return query, json.loads(base64.urlsafe_b64decode(headers["X-Registry-Config"]))


@pytest.mark.filterwarnings("ignore:docker-credential-not-installed")
@pytest.mark.parametrize("helper", ["expired", "garbled", "not-installed"])
def test_a_credential_helper_that_fails_stops_no_build_and_no_pull(engine, tmp_path, helper):
    config = {"credsStore": helper, "credHelpers": {"registry.example": helper}}
    write(tmp_path, {"config.json": json.dumps(config)})
    assert build(engine)[1] == {HUB: {}}

    engine.answers["create"] = (403, {"message": "denied: Unauthenticated request."})
    with pytest.raises(UnsupportedConfig, match=r"Unauthenticated.*\n.*credential helper failed"):
        docker_engine.pull_service_image("db", "registry.example/db:1", print)


def test_a_build_gets_the_login_for_its_base_image_and_no_other(engine, tmp_path):
    config = {"credsStore": "working", "credHelpers": {"registry.example": "expired"}}
    write(tmp_path, {"config.json": json.dumps(config)})
    login = {"ServerAddress": HUB, "Username": "me", "Password": "hunter2"}
    assert build(engine)[1] == {HUB: login}


@pytest.mark.parametrize(
    ("system", "proxy", "network", "given"),
    [
        ("Ubuntu 24.04.1 LTS", "127.0.0.1:3128", ["host"], "127.0.0.1:3128"),
        ("Docker Desktop", "127.0.0.1:3128", None, "host.docker.internal:3128"),
        ("Ubuntu 24.04.1 LTS", "proxy.example:3128", None, "proxy.example:3128"),
    ],
)
def test_a_build_can_reach_the_proxy(engine, monkeypatch, system, proxy, network, given):
    engine.answers["info"] = (200, {"OperatingSystem": system})
    monkeypatch.setenv("http_proxy", f"http://{proxy}")
    query, _ = build(engine)
    assert query.get("networkmode") == network
    assert json.loads(query["buildargs"][0]) == {"http_proxy": f"http://{given}"}


def test_a_build_asks_podman_to_keep_no_container(engine):
    query, _ = build(engine)
    assert (query["rm"], query["forcerm"]) == (["True"], ["True"])


@pytest.mark.parametrize("registry", ["", "docker.io/library/", "localhost/"])
def test_an_image_is_known_by_the_name_that_podman_gives_it(registry):
    assert docker_engine.short_name(f"{registry}proofmill-sandbox:a-b") == "proofmill-sandbox:a-b"


def test_a_failed_build_names_the_proxy_on_the_loopback(engine, monkeypatch):
    engine.answers["info"] = (200, {})
    engine.answers["build"] = (200, {"error": "The command returned a non-zero code: 100"})
    monkeypatch.setenv("http_proxy", "http://me:secret@localhost:3128")
    with pytest.raises(SandboxError, match=r"name localhost:3128\. A remote or rootless"):
        build(engine)


def test_only_an_installation_reaches_a_proxy_on_the_loopback(monkeypatch, no_proxy):
    require("docker")
    key = uuid.uuid4().hex
    answers = []

    def fetch(sandbox):
        argv = ["curl", "--silent", "http://index.example/"]
        answers.append(sandbox.run(argv, timeout=60, variables=online_variables(sandbox)).stdout)

    with closing(open_backend("docker", print)) as backend, docker_client() as client:
        # In a container, since the engine may have another loopback than this process.
        argv = ["python3", "-c", PROXY]
        proxy = client.containers.run(backend.identity(), argv, network_mode="host", detach=True)
        try:
            with closing(proxy.logs(stream=True)) as lines:
                monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{int(next(lines))}")
            if docker_engine.fetch_network().mode != "host":
                pytest.skip("the engine does not run on this machine")
            backend.build_environment(key, fetch)
            client.api.remove_image(environment_image(key))
            fetch(backend.open(SandboxOptions(network=True)))
        finally:
            proxy.remove(force=True)
    assert answers == ["by proxy", ""]


def test_an_engine_is_reached_through_the_users_ssh(tmp_path, monkeypatch, programs):
    require("docker")
    if shutil.which("docker") is None:
        pytest.skip("MISSING docker: the command is not on PATH")
    address = subprocess.getoutput("docker context inspect --format {{.Endpoints.docker.Host}}")
    address = os.environ.get("DOCKER_HOST", address)
    remotely = f'until [ "$1" = docker ]; do shift; done; DOCKER_HOST={address} exec "$@"'
    programs("ssh", f'echo "$@" > {tmp_path}/arguments; {remotely}')
    monkeypatch.setenv("DOCKER_HOST", "ssh://me@engine.example:2222")

    with closing(open_backend("docker", print)) as backend:
        sandbox = backend.open(SandboxOptions())
        assert sandbox.run(["wc", "-c"], timeout=60, stdin=b"x" * 10**6).stdout == "1000000\n"
        with open_tunnel(sandbox, lambda client: client.sendall(b"Hello.")) as port:
            job = sandbox.start(["bash", "-c", f"cat </dev/tcp/127.0.0.1/{port}"])
            while not sandbox.has_ended(job):
                time.sleep(0.02)
        assert sandbox.stop(job).output == "Hello."

    arguments = (tmp_path / "arguments").read_text()
    assert arguments.endswith("-l me -p 2222 -- engine.example docker system dial-stdio\n")


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("ssh://unknown.example", "Host key verification failed"),
        ("ssh://engine.example:port", r"not of the form ssh://\[USER@\]HOST"),
    ],
)
def test_what_stops_ssh_is_named(monkeypatch, programs, address, words):
    programs("ssh", "echo Host key verification failed. >&2; exit 255")
    monkeypatch.setenv("DOCKER_HOST", address)
    with pytest.raises(NoEngine, match=words):
        DockerBackend().prepare(print)


@pytest.mark.parametrize(
    ("kind", "steps", "expected"),
    [
        ("command", {"run": "true"}, []),
        ("http", [{"request": "GET /"}], ["/env/playwright"]),
        pytest.param(
            "browser",
            [{"goto": "/"}],
            ["/env/playwright", "/usr/bin/chromium"],
            marks=pytest.mark.thorough,
        ),
    ],
)
def test_an_item_gets_no_more_of_the_browser_than_it_needs(kind, steps, expected):
    item = Item.model_validate({"key": "a", "text": "It holds", kind: steps})
    with (
        closing(open_backend(require("docker"), print)) as backend,
        closing(open_runtime(backend, Settings(), None, print)) as runtime,
    ):
        sandbox = browser_sandbox_for(runtime, [item]) or backend.open(SandboxOptions())
        found = sandbox.run(["ls", "-d", "/env/playwright", "/usr/bin/chromium"], timeout=60)
    assert found.stdout.split() == expected
