"""What all commands have in common: --verbose, and a --help that loads little."""

import json
import re
import subprocess
import sys

import typer

from proofmill.harness.cli.app import app
from support.backends import quickest
from support.repos import proofmill, write

LOG_LINE = re.compile(r"(?m)^\d\d:\d\d:\d\d\.\d{3} (DEBUG|INFO) proofmill\.")


def test_every_command_takes_verbose():
    commands = typer.main.get_command(app).commands

    without = [
        name
        for name, command in commands.items()
        if not any("--verbose" in parameter.opts for parameter in command.params)
    ]

    assert ("check" in commands, without) == (True, [])


def test_verbose_logs_to_standard_error_and_leaves_the_result_alone(repo, tmp_path):
    write(repo, {"a": ""})
    write(tmp_path, {"settings.toml": 'env.TOKEN = "s3cret"\n'})
    args = ["check", "--json", "--sandbox", quickest(), "--settings", tmp_path / "settings.toml"]

    quiet = proofmill(repo, *args)
    verbose = proofmill(repo, *args, "--verbose")

    assert not LOG_LINE.search(quiet.stderr)
    assert LOG_LINE.search(verbose.stderr)
    assert "Settings from named_file: env" in verbose.stderr
    assert "s3cret" not in verbose.stderr
    assert verbose.returncode == quiet.returncode
    assert json.loads(verbose.stdout)["checks"] == json.loads(quiet.stdout)["checks"]


def test_a_guessed_encoding_is_told_without_verbose(repo, tmp_path):
    write(tmp_path, {"plan.yaml": "title: Café\n".encode("cp1252")})

    done = proofmill(repo, "check", "--plan", tmp_path / "plan.yaml")

    assert done.stderr.startswith("Warning: ")
    assert "plan.yaml is not UTF-8, and was read as cp1252" in " ".join(done.stderr.split())


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


def test_log_lines_are_escaped_and_libraries_stay_silent():
    done = run_python(
        "import logging\n"
        "from proofmill.harness.cli.options import enable_logging\n"
        "enable_logging()\n"
        "enable_logging()\n"
        "logging.getLogger('httpx').info('a library')\n"
        "logging.getLogger('proofmill.x').debug('%s', 'name \\x1b[2J\\n::error::forged')\n"
    )

    assert done.stdout == ""
    assert done.stderr.count("name \\x1b[2J") == 1
    assert not re.search(r"(?m)\x1b|^::|a library", done.stderr)


def test_the_command_line_loads_nothing_heavy_before_a_command_runs():
    done = run_python(
        "import sys, proofmill.harness.cli.app, proofmill.harness.cli.main; print(*sys.modules)"
    )

    heavy = {"pydantic", "jinja2", "docker", "anthropic", "proofmill.evaluators"}
    assert heavy & set(done.stdout.split()) == set()
