"""Run the Python runners on a few files, in a process of this machine instead of a sandbox."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

from proofmill.sandbox.exec.protocol import CommandResult, Layout
from proofmill.sandbox.git.tree import Tree


class LocalProject:
    """A project in a folder, with as much of a workspace and of a sandbox as the runner uses."""

    def __init__(self, folder, files):
        installed = SimpleNamespace(versions={"pytest": ""})
        self.environment = SimpleNamespace(
            name="project", installed=installed, has_pytest=True, python_layer=None
        )
        self.layout = Layout(str(folder), str(folder), "", "", None, "")
        self.tree = Tree().overlay(files)
        (folder / "venv").symlink_to(os.environ.get("RUNNER_TEST_VENV", sys.prefix))
        for path, text in files.items():
            self.write(f"{self.layout.work}/{path}", text.encode())

    def fresh(self):
        shutil.rmtree(self.layout.own, ignore_errors=True)
        return self

    def write(self, path, data):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(data)

    def read(self, path, limit=None, start=0):
        return Path(path).read_bytes()[start:]

    def altered(self):
        return []

    def run(self, argv, *, timeout, stdin=b"", variables=None, **_):
        done = subprocess.run(
            argv,
            input=stdin,
            env={"PATH": os.defpath, **(variables or {})},
            cwd=self.layout.work,
            timeout=timeout,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        return CommandResult(done.returncode, done.stdout.decode())

    def run_plainly(self, command):
        python = f"{self.layout.env}/venv/bin/python"
        return self.run([python, *command.program, *command.args], timeout=60)
