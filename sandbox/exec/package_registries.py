"""The caller's package registries, proxy and certificates, for pip, uv, cargo and npm.

Only the steps that fetch packages are given them, since they may hold credentials.
"""

import configparser
import os
import re
import tomllib
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from distlib.index import DEFAULT_INDEX  # type: ignore[import-untyped]

from proofmill.sandbox.exec.protocol import CommandResult, Sandbox

_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_PIP_CONFIG_FILES = ("/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf")
_UV_PREFIXES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL", "UV_INSECURE_HOST")
_UV_NAMES = (
    "UV_HTTP_TIMEOUT",
    "UV_HTTP_RETRIES",
    "UV_PYTHON_DOWNLOADS",
    "UV_PYTHON_DOWNLOADS_JSON_URL",
    "UV_PYTHON_INSTALL_MIRROR",
)
_NPM_KEYS = ("proxy", "https-proxy", "noproxy", "strict-ssl", "omit-lockfile-registry-resolved")
_NPMRC_LINE = re.compile(r"""(?m)^\s*([^\s;#=]+)\s*=\s*["']?(.*?)["']?\s*$""")

# The variables that may name the caller's certificates, and those that name them in a sandbox.
_HOST_BUNDLE_VARIABLES = ("PIP_CERT", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_SANDBOX_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT")

_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_URL_CREDENTIALS = re.compile(r"://[^/@\s]+@")
_OUTAGE = re.compile(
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


def online_variables(sandbox: Sandbox) -> dict[str, str]:
    """Return the variables that npm, uv, git and curl need in order to fetch packages.

    This writes the files that they name into the sandbox, outside its environment.
    """
    layout = sandbox.layout
    npmrc_path = f"{layout.own}/npmrc"
    sandbox.write(npmrc_path, npmrc().encode())
    shell_path = f"{layout.own}/script-shell"
    sandbox.write(shell_path, SCRIPT_SHELL.encode())
    sandbox.run(["chmod", "+x", shell_path], timeout=60)
    variables = {
        **uv_variables(),
        "UV_CACHE_DIR": f"{layout.tmp}/uv",
        "UV_NO_PROGRESS": "1",
        "NO_COLOR": "1",
        "npm_config_userconfig": npmrc_path,
        "npm_config_cache": f"{layout.tmp}/npm",
        # Or whoever can edit a package.json could run commands with network.
        "npm_config_ignore_scripts": "true",
        "npm_config_script_shell": shell_path,
        "npm_config_audit": "false",
        "npm_config_fund": "false",
        "npm_config_update_notifier": "false",
    }

    general_bundle = certificates() or b""
    bundle = b"\n".join({general_bundle, *_node_certificates()}).strip()
    if bundle:
        bundle_path = f"{layout.own}/certificates.pem"
        sandbox.write(bundle_path, bundle + b"\n")
        variables["NODE_EXTRA_CA_CERTS"] = bundle_path
        # Only Node adds a bundle to the usual authorities. For the others it takes their place.
        if general_bundle:
            variables |= dict.fromkeys(_SANDBOX_BUNDLE_VARIABLES, bundle_path)
    return variables


def is_outage(result: CommandResult) -> bool:
    """Return whether a step failed for the network or the disk, and so not for the code."""
    return not result.ok and bool(_OUTAGE.search(result.output))


def clean_log(log: str) -> str:
    """Return a log without colour codes, and without the credentials in a registry's address."""
    plain = _COLOUR_CODE.sub("", log)
    return _URL_CREDENTIALS.sub("://***@", plain).strip()


def host_of(url: str) -> str:
    """Return an address's host and port, without its credentials."""
    return urlsplit(url).netloc.rpartition("@")[2]


def proxies() -> dict[str, str]:
    """Return the caller's proxy variables, in upper and lower case."""
    names = [*_PROXY_VARIABLES, *(name.lower() for name in _PROXY_VARIABLES)]
    return {name: os.environ[name] for name in names if os.environ.get(name)}


def certificates() -> bytes | None:
    """Return the certificate bundle that the caller's pip or OpenSSL uses, if one is set."""
    paths = [os.environ.get(variable) for variable in _HOST_BUNDLE_VARIABLES]
    paths.append(_pip_setting("cert"))
    for path in paths:
        if path and Path(path).is_file():
            return Path(path).read_bytes()
    return None


# pip and uv


def _pip_setting(name: str) -> str:
    """Return one of pip's global settings, from its variable or its files, or ""."""
    from_variable = os.environ.get(f"PIP_{name.upper().replace('-', '_')}")
    if from_variable:
        return from_variable
    parser = configparser.RawConfigParser(strict=False)
    files = [*_PIP_CONFIG_FILES, os.environ.get("PIP_CONFIG_FILE", os.devnull)]
    try:
        parser.read([Path(file).expanduser() for file in files], encoding="utf-8")
    except (configparser.Error, UnicodeError):
        return ""
    return parser.get("global", name, fallback="")


def pypi_url() -> str:
    """Return the address of PyPI's index."""
    return urljoin(str(DEFAULT_INDEX), "/simple")


def is_pypi(url: str) -> bool:
    """Return whether an address is one of PyPI's."""
    return url.split("/")[2:3] == pypi_url().split("/")[2:3]


def index_url() -> str:
    """Return the Python index that the caller has set for uv or pip, or ""."""
    for_uv = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL")
    return for_uv or _pip_setting("index-url")


def named_indexes() -> dict[str, str]:
    """Return the addresses of the indexes that the caller has named for uv, by name."""
    indexes = {}
    file = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "uv", "uv.toml").expanduser()
    try:
        for entry in tomllib.loads(file.read_text("utf-8")).get("index", []):
            indexes[str(entry.get("name"))] = str(entry.get("url"))
    except (OSError, ValueError, AttributeError, TypeError):
        pass  # The caller's own uv reports a file that it cannot read.
    for variable in ("UV_INDEX", "UV_DEFAULT_INDEX"):
        indexes.update(re.findall(r"(?:^|\s)([\w.-]+)=(\S+)", os.environ.get(variable, "")))
    return indexes


def uv_variables() -> dict[str, str]:
    """Return the variables that give uv the caller's indexes and proxy."""
    # An index on the caller's disk cannot be seen from inside.
    extra = [url for url in _pip_setting("extra-index-url").split() if url.startswith("http")]
    variables = {"UV_DEFAULT_INDEX": index_url(), "UV_EXTRA_INDEX_URL": " ".join(extra)}
    for name, value in os.environ.items():
        if name.startswith(_UV_PREFIXES) or name in _UV_NAMES:
            variables[name] = value
    variables |= proxies()
    return {name: value for name, value in variables.items() if value}


# cargo


def crates_mirror() -> str | None:
    """Return the address that replaces the default registry in the caller's cargo settings."""
    file = Path(os.environ.get("CARGO_HOME") or "~/.cargo", "config.toml").expanduser()
    try:
        settings = tomllib.loads(file.read_text("utf-8"))
        name = settings["source"]["crates-io"]["replace-with"]
        if name in settings["source"]:
            return str(settings["source"][name]["registry"])
        return str(settings["registries"][name]["index"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


# npm


def _npm_settings() -> dict[str, str]:
    """Return the caller's npm settings, from their .npmrc and their variables."""
    variables = {name.lower(): value for name, value in os.environ.items()}
    file = Path(variables.get("npm_config_userconfig") or "~/.npmrc").expanduser()
    try:
        text = os.path.expandvars(file.read_text("utf-8-sig", "replace"))
    except OSError:
        text = ""
    settings = dict(_NPMRC_LINE.findall(text))
    for name, value in variables.items():
        if name.startswith("npm_config_") and value:
            settings[name.removeprefix("npm_config_").replace("_", "-")] = value
    return settings


def npm_registries() -> dict[str, str]:
    """Return the addresses of the caller's private registries, by the name of their setting."""
    registries = {}
    for key, value in _npm_settings().items():
        is_registry = key == "registry" or key.endswith(":registry")
        if is_registry and "npmjs" not in host_of(value).split("."):
            registries[key] = value
    return registries


def npmrc() -> str:
    """Return an .npmrc with the caller's private registries, their tokens and the proxy.

    A token for the public registry is left out: installing does not need it, and it can publish.
    """
    registries = npm_registries()
    hosts = tuple(f"//{host_of(url)}/" for url in registries.values())
    lines = []
    for key, value in _npm_settings().items():
        if key in registries or key in _NPM_KEYS or key.startswith(hosts):
            lines.append(f"{key}={value}\n")
    return "".join(lines)


def _node_certificates() -> list[bytes]:
    paths = (os.environ.get("NODE_EXTRA_CA_CERTS"), _npm_settings().get("cafile"))
    return [Path(path).read_bytes() for path in paths if path and Path(path).is_file()]
