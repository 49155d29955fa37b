#!/usr/bin/env bash
# Runs the pip of a virtual environment: pip.sh PYTHON ARGUMENT...
set -euo pipefail

python=$1
system_certificates=/etc/ssl/certs/ca-certificates.crt

# An environment that uv made has no pip.
"$python" -c 'import pip' 2>/dev/null || "$python" -m ensurepip >/dev/null

# Older pips trust only their own list of authorities, which lacks any private one.
if [ -r $system_certificates ] && [[ $("$python" -m pip config list) != *.cert=* ]]; then
  export PIP_CERT=${SSL_CERT_FILE:-$system_certificates}
fi

exec "$python" -m pip --quiet --disable-pip-version-check "${@:2}"
