import argparse
import sys
from pathlib import Path

from . import pipeline
from .errors import InputError
from .settings import Settings, load_settings


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="footfall", description="Daily tables from access logs.")
    parser.add_argument("logs", type=Path, help="the folder of access logs")
    parser.add_argument("--out", type=Path, default=Path("out"), help="the folder for the tables")
    parser.add_argument("--settings", type=Path, help="a TOML file")
    parser.add_argument("--state", type=Path, help="a file in which to remember earlier runs")
    arguments = parser.parse_args(argv)
    try:
        settings = load_settings(arguments.settings) if arguments.settings else Settings()
        summary = pipeline.run(arguments.logs, arguments.out, settings, arguments.state)
    except InputError as error:
        print(f"footfall: {error}", file=sys.stderr)
        return 2
    print(summary)
    return 0
