#!/usr/bin/env bash
# Installs the system packages that are missing; without root, prints the command that would.
#
#   system-packages.sh [docker]   what it takes to make .venv and run the tests
#   system-packages.sh bwrap      bubblewrap and Chromium too
#   system-packages.sh auto       those too, unless a Docker engine answers
set -euo pipefail

python=${PYTHON:-python3}
sandbox=${1:-docker}
missing=()

has() { command -v "$1" >/dev/null; }

# Ubuntu's Chromium is a snap, or a script that starts one, and cannot run in a sandbox.
has_browser() {
  local path
  path=$(command -v "$1") && [[ $path != /snap/* ]] && ! grep -qI /snap/bin/ "$path"
}

has_chromium() {
  has_browser "${PROOFMILL_CHROMIUM:-chromium}" || has_browser chromium-browser ||
    has_browser google-chrome ||
    compgen -G ~/'.cache/ms-playwright/chromium-*/chrome-linux*/chrome' >/dev/null
}

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

# Debian ships `venv` with Python, but keeps the `ensurepip` that it needs in python3-venv.
"$python" -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
has git || missing+=(git)
has make || missing+=(make)
has pgrep || missing+=(procps)

if [ "$sandbox" = auto ] && ! docker version >/dev/null 2>&1; then
  sandbox=bwrap
fi
if [ "$sandbox" = bwrap ]; then
  [ "$(uname)" = Linux ] || fail "bubblewrap runs on Linux only. Start Docker, and use that."
  has bwrap || missing+=(bubblewrap)
  has nsenter || missing+=(util-linux)
  # Playwright's driver needs it, and a slim Debian lacks it.
  [[ $(PATH=$PATH:/sbin ldconfig -p) == *libatomic.so.1* ]] || missing+=(libatomic1)
  if ! has_chromium; then
    ! grep -qsiE '^ID(_LIKE)?=.*ubuntu' /etc/os-release ||
      fail "Ubuntu's Chromium is a snap, which cannot run under bubblewrap." \
        "Install Google Chrome, name another build in PROOFMILL_CHROMIUM, or start Docker."
    missing+=(chromium)
  fi
fi

if [ ${#missing[@]} -gt 0 ]; then
  has apt-get || fail "Install this system's equivalents of Debian's: ${missing[*]}"
  install=(apt-get install --yes --no-install-recommends "${missing[@]}")
  [ "$EUID" = 0 ] || fail "Some system packages are missing. Run this, then try again:" "" \
    "  sudo apt-get update && sudo ${install[*]}" ""
  apt-get update --quiet
  DEBIAN_FRONTEND=noninteractive "${install[@]}" --quiet
fi

"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
  fail "proofmill needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12"
