#!/usr/bin/env bash
# Builds the wheel, checks that it holds exactly the tracked files, and runs the demo from it,
# where nothing can fall back on the checkout. Arguments go to `proofmill demo`.
set -euo pipefail
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

tracked_files() {
  git -c core.quotePath=false ls-files tasks sandbox evaluators harness | sed 's|^|proofmill/|'
  echo proofmill/sandbox/Dockerfile
}

packed_files() {
  .venv/bin/python -c 'import sys, zipfile; print(*zipfile.ZipFile(sys.argv[1]).namelist(), sep="\n")' "$1" |
    grep -v '^[^/]*\.dist-info/'
}

scripts/pip.sh .venv/bin/python wheel --no-deps --wheel-dir "$scratch" .
wheel=$(echo "$scratch"/*.whl)
if ! diff <(tracked_files | sort) <(packed_files "$wheel" | sort); then
  echo "The wheel's files (>) differ from those that git tracks (<)." >&2
  exit 1
fi
echo "The wheel holds the $(tracked_files | wc -l) tracked files, and no others."

# The lock only constrains, so a dependency that the wheel fails to declare stays missing.
.venv/bin/python -m venv "$scratch/venv"
scripts/pip.sh "$scratch/venv/bin/python" install --no-compile --constraint requirements.lock "$wheel"
cd "$scratch"
env -u PYTHONPATH PROOFMILL_HOME="${PROOFMILL_HOME:-$scratch/home}" venv/bin/proofmill demo "$@"
