"""Prints the distributions of a virtual environment as JSON. It imports none of them."""

import json
import sys
from importlib import metadata
from pathlib import Path


def describe(distribution: metadata.Distribution, site: Path) -> dict[str, list[str]]:
    """Return what a distribution provides and requires."""
    record = distribution.read_text("RECORD") or ""
    names = {line.split(",")[0].split("/")[0] for line in record.splitlines()}
    names -= {"", "..", "__pycache__"}
    modules = set((distribution.read_text("top_level.txt") or "").split())
    for name in names:
        if not name.endswith((".dist-info", ".pth")):
            modules.add(name.partition(".")[0])
    return {
        "paths": sorted(str(site / name) for name in names if not name.endswith(".pth")),
        "modules": sorted(modules),
        "requires": distribution.requires or [],
    }


def main(venv: str) -> None:
    found = {}
    for site in Path(venv).glob("lib/*/site-packages"):
        for distribution in metadata.distributions(path=[str(site)]):
            name = distribution.metadata["Name"]
            if name:
                found[name] = describe(distribution, site)
    json.dump(found, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1])
