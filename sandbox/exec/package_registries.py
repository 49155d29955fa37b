"""The caller's package index, proxy and certificates. Only installation steps are given them."""

import configparser
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from proofmill.sandbox.exec.protocol import CommandResult, Sandbox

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


# The caller's registry, proxy and certificate settings, for the steps that fetch packages.

_BUNDLE_TARGETS = (
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
)
_NPM_KEYS = ("proxy", "https-proxy", "noproxy", "strict-ssl", "omit-lockfile-registry-resolved")
_UNREACHABLE = re.compile(
    r"\b(ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ECONNRESET|ETIMEDOUT|ENETUNREACH|ENOSPC|E5\d\d|E40[137])\b"
    r"|UNABLE_TO_(GET_ISSUER|VERIFY)|SELF_SIGNED_CERT|No space left on device"
    r"|Could not resolve (host|proxy)|error sending request|dns error|invalid peer certificate"
)
# npm 10 runs a linked or git package's `prepare` in spite of ignore-scripts, but through this.
SCRIPT_SHELL = """\
#!/bin/sh
case $npm_config_ignore_scripts:$npm_command in
  true:run | true:run-script | true:exec | true:test | true:start) ;;
  true:*) exit 0 ;;
esac
exec /bin/sh "$@"
"""


def is_outage(done: CommandResult) -> bool:
    """Whether a step failed for the network or the disk, which says nothing about the code."""
    return not done.ok and bool(_UNREACHABLE.search(done.output))


def _npm_settings() -> dict[str, str]:
    given = {name.lower(): value for name, value in os.environ.items()}
    file = Path(given.get("npm_config_userconfig") or "~/.npmrc").expanduser()
    try:
        text = os.path.expandvars(file.read_text("utf-8-sig", "replace"))
    except OSError:
        text = ""
    settings = dict(re.findall(r"""(?m)^\s*([^\s;#=]+)\s*=\s*["']?(.*?)["']?\s*$""", text))
    for name, value in given.items():
        if name.startswith("npm_config_") and value:
            settings[name.removeprefix("npm_config_").replace("_", "-")] = value
    return settings


def npm_registries() -> dict[str, str]:
    """The caller's own registries, by setting. npm's public one is none of them."""
    return {
        key: url
        for key, url in _npm_settings().items()
        if key.rpartition(":")[2] == "registry" and "npmjs" not in host_of(url).split(".")
    }


def host_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def npmrc() -> str:
    """A token for the public registry is left out: it installs nothing public, and can publish."""
    registries = npm_registries()
    hosts = tuple(f"//{host_of(url)}/" for url in registries.values())
    return "".join(
        f"{key}={value}\n"
        for key, value in _npm_settings().items()
        if key in registries or key in _NPM_KEYS or key.startswith(hosts)
    )


def _certificates() -> bytes:
    named = {os.environ.get("NODE_EXTRA_CA_CERTS"), _npm_settings().get("cafile")}
    files = [Path(name) for name in named if name and Path(name).is_file()]
    return b"\n".join({certificates() or b"", *(file.read_bytes() for file in files)}).strip()


def online_variables(sandbox: Sandbox) -> dict[str, str]:
    """For npm, uv, git and curl. The files that they name vanish with the sandbox."""
    layout = sandbox.layout
    sandbox.write(f"{layout.own}/npmrc", npmrc().encode())
    shell = f"{layout.own}/script-shell"
    sandbox.write(shell, SCRIPT_SHELL.encode())
    sandbox.run(["chmod", "+x", shell], timeout=60)
    variables = {
        **uv_variables(),
        "UV_CACHE_DIR": f"{layout.tmp}/uv",
        "UV_NO_PROGRESS": "1",
        "NO_COLOR": "1",
        "npm_config_userconfig": f"{layout.own}/npmrc",
        "npm_config_cache": f"{layout.tmp}/npm",
        # Or whoever can edit a package.json could run commands with network.
        "npm_config_ignore_scripts": "true",
        "npm_config_script_shell": shell,
        **{f"npm_config_{name}": "false" for name in ("audit", "fund", "update_notifier")},
    }
    if certificates := _certificates():
        bundle = f"{layout.own}/certificates.pem"
        sandbox.write(bundle, certificates + b"\n")
        # Only Node adds a bundle to the usual authorities. For the others it takes their place.
        names = _BUNDLE_TARGETS if certificates() else ["NODE_EXTRA_CA_CERTS"]
        variables |= dict.fromkeys(names, bundle)
    return variables
