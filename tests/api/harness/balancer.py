"""A real nginx with the shipped configuration, of which only the addresses are changed."""

import contextlib
import json
import random
import re
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from harness.client import Client
from harness.programs import require
from harness.server import ROOT, wait_until


def free_port():
    """Below the ephemeral range, so that no other test's socket takes it during a restart."""
    for port in random.SystemRandom().sample(range(9_500, 11_000), 200):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("found no free port")


def _replace(path, pattern, replacements):
    """Replaces the matches in turn. There must be as many as there are replacements."""
    first, *rests = re.split(pattern, path.read_text(), flags=re.MULTILINE)
    path.write_text(first + "".join(map("".join, zip(replacements, rests, strict=True))))


class Balancer(contextlib.ExitStack):
    """`tls` is a folder with a certificate and a key, and turns on the lines for TLS."""

    def __init__(self, replica_ports, tls=None):
        super().__init__()
        nginx = require("nginx")
        self.port = free_port()
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="tensord-lb-")))
        self._folder.chmod(0o755)  # Started by root, its workers run as nobody.
        try:
            self._start(nginx, self._configure(replica_ports, tls))
        except BaseException:
            self.close()
            raise
        scheme = "https" if tls else "http"
        self.url = f"{scheme}://127.0.0.1:{self.port}"
        self.client = self.enter_context(Client(self.url))

    def _configure(self, replica_ports, tls):
        folder = shutil.copytree(ROOT / "docker/nginx", self._folder / "conf")
        servers = [f"server 127.0.0.1:{port}" for port in replica_ports]
        _replace(folder / "replicas.conf", r"^\s*server [^\s;]+", servers)
        listen = folder / "listen.conf"
        if tls:
            shutil.copytree(tls, folder / "tls", dirs_exist_ok=True)
            listen.write_text("\n".join(re.findall(r"^#(\w.*)", listen.read_text(), re.MULTILINE)))
        _replace(listen, r"^listen \d+", [f"listen 127.0.0.1:{self.port}"])
        return folder / "nginx.conf"

    def _start(self, nginx, configuration):
        command = [nginx, "-p", self._folder, "-e", "stderr", "-c", configuration]
        errors = self._folder / "stderr"
        with (self._folder / "stdout").open("ab") as stdout, errors.open("ab") as stderr:
            process = subprocess.Popen(command, stdout=stdout, stderr=stderr)
        self.callback(process.wait)
        self.callback(process.terminate)

        def listening():
            assert process.poll() is None, f"nginx exited:\n{errors.read_text()}"
            return (self._folder / "nginx.pid").exists()

        wait_until(listening, 30, "nginx to listen")

    def log(self):
        *lines, _unfinished = (self._folder / "stdout").read_text().split("\n")
        return [json.loads(line) for line in lines]

    def tries(self, reply):
        """The (port, status) of each replica that the request went to. No answer counts as 502."""

        def logged():
            return [line for line in self.log() if line["request_id"] == request_id]

        request_id = reply.headers["X-Request-Id"]
        (line,) = wait_until(logged, 10, "nginx to log the request")
        return tries_of(line)


def tries_of(line):
    ports = map(int, re.findall(r":(\d+)", line["replicas"]))
    return list(zip(ports, map(int, re.findall(r"\d+", line["replica_statuses"])), strict=False))
