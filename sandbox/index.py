"""The caller's package index, proxy and certificates. Only installation steps are given them."""

import configparser
import os
from pathlib import Path

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_BUNDLES = ("PIP_CERT", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_PIP_FILES = ("/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf")
_UV_PREFIXES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL", "UV_INSECURE_HOST")
_UV_NAMES = ("UV_HTTP_TIMEOUT", "UV_HTTP_RETRIES", "UV_PYTHON_INSTALL_MIRROR")


def _pip_setting(name: str) -> str:
    parser = configparser.RawConfigParser(strict=False)
    files = [*_PIP_FILES, os.environ.get("PIP_CONFIG_FILE", os.devnull)]
    try:
        parser.read([Path(file).expanduser() for file in files], encoding="utf-8")
    except (configparser.Error, UnicodeError):
        parser.clear()
    variable = f"PIP_{name.upper().replace('-', '_')}"
    return os.environ.get(variable) or parser.get("global", name, fallback="")


def index_url() -> str:
    named = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL")
    return named or _pip_setting("index-url")


def proxies() -> dict[str, str]:
    names = [*_PROXIES, *(name.lower() for name in _PROXIES)]
    return {name: os.environ[name] for name in names if os.environ.get(name)}


def uv_variables() -> dict[str, str]:
    # An index on the caller's disk cannot be seen from inside.
    extra = [url for url in _pip_setting("extra-index-url").split() if url.startswith("http")]
    from_pip = {"UV_DEFAULT_INDEX": index_url(), "UV_EXTRA_INDEX_URL": " ".join(extra)}
    own = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_UV_PREFIXES) or name in _UV_NAMES
    }
    return {name: value for name, value in (from_pip | own | proxies()).items() if value}


def certificates() -> bytes | None:
    for name in [*(os.environ.get(variable) for variable in _BUNDLES), _pip_setting("cert")]:
        if name and Path(name).is_file():
            return Path(name).read_bytes()
    return None
