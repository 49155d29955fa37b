"""Real git repositories for tests, and proofmill as users call it."""

import json
import os
import subprocess
import sys
from pathlib import Path

from proofmill.harness import api
from support.backends import quickest

PROOFMILL = str(Path(sys.executable).with_name("proofmill"))


def git(repo, *args):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    done = subprocess.run(["git", *identity, *args], cwd=repo, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def write(repo, files):
    """A value is a file's text or bytes, None to delete it, or [old, new] to replace a piece."""
    for name, value in files.items():
        path = Path(repo, name)
        if value is None:
            path.unlink()
            continue
        if isinstance(value, list | tuple):
            text, (old, new) = path.read_bytes().decode(), value
            assert not old or text.count(old) == 1, f"{name} must hold {old!r} once"
            value = text.replace(old, new) if old else text + new
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(value if isinstance(value, bytes) else value.encode())


def make_repo(repo, *layers):
    """A repository whose branch `main` has one commit, made of these sets of files."""
    repo.mkdir(parents=True, exist_ok=True)
    for files in layers:
        write(repo, files)
    git(repo, "init", "-qb", "main")
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "Base", "--allow-empty")
    return repo


def save_plan(repo, plan):
    """Beside the repository, where it is no part of the change."""
    path = repo.parent / "plan.json"
    path.write_text(json.dumps(plan))
    return path


def check(repo, plan=None, **options):
    options.setdefault("sandbox", quickest())
    return api.check(repo, plan=plan and save_plan(repo, plan), **options)


def statuses(result):
    return {found.key: found.status for found in result.checks}


def proofmill(repo, *args, env=None):
    """The installed command. Whatever else happens, it must not end in a traceback."""
    done = subprocess.run(
        [PROOFMILL, *map(str, args)],
        cwd=repo,
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert "A fault in proofmill itself" not in done.stderr, done.stderr
    assert not done.stderr.startswith("Traceback"), done.stderr
    return done
