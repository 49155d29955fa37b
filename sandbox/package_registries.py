"""The caller's package registries, proxy and certificates, for pip, uv, cargo and npm.

Only the steps that fetch packages are given them, since they may hold credentials.
"""

import configparser
import os
import re
import sys
import tomllib
from pathlib import Path
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

from distlib.index import DEFAULT_INDEX  # type: ignore[import-untyped]

from proofmill.sandbox.exec.protocol import CommandResult, Sandbox

_PROXY_VARIABLES = (
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
)
# The host of an address, which for a proxy may lack its scheme.
_LOOPBACK = re.compile(
    r"(?i)(?:^|(?<=[\s@])|(?<=://))(?:localhost|127(?:\.\d+){3}|\[::1\])(?=(:\d+)?(?:[/\s]|$))"
)
_UV_PREFIXES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL", "UV_INSECURE_HOST")
_UV_INDEXES = ("_INDEX", "_INDEX_URL")
_NAME_AND_URL = re.compile(r"(?:([\w.-]+)=)?(.*)")
_UV_NAMES = (
    "UV_HTTP_TIMEOUT",
    "UV_HTTP_RETRIES",
    "UV_PYTHON_DOWNLOADS",
    "UV_PYTHON_DOWNLOADS_JSON_URL",
    "UV_PYTHON_INSTALL_MIRROR",
)
_NPM_PROXY_KEYS = ("proxy", "https-proxy")
_NPM_KEYS = ("noproxy", "strict-ssl", "omit-lockfile-registry-resolved")
_NPMRC_LINE = re.compile(r"""(?m)^\s*([^\s;#=]+)\s*=\s*["']?(.*?)["']?\s*$""")

# The variables that may name the caller's certificates, and those that name them in a sandbox.
_HOST_BUNDLE_VARIABLES = ("PIP_CERT", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_SANDBOX_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT")

_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_URL_CREDENTIALS = re.compile(r"://[^/\s]*@")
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
    sandbox.write(npmrc_path, npmrc(layout.host_alias).encode())
    shell_path = f"{layout.own}/script-shell"
    sandbox.write(shell_path, SCRIPT_SHELL.encode())
    sandbox.run(["chmod", "+x", shell_path], timeout=60)
    variables = {
        **uv_variables(layout.host_alias),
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


def without_credentials(url: str) -> str:
    return _URL_CREDENTIALS.sub("://", url)


def with_login(url: str, prefix: str) -> str | None:
    """Return the address with the login in PREFIX_USERNAME and PREFIX_PASSWORD, if there is one."""
    login = [os.environ.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD")]
    if not any(login):
        return None
    credentials = ":".join(quote(part, safe="") for part in login)
    return without_credentials(url).replace("://", f"://{credentials}@", 1)


def variable_part(index_name: str) -> str:
    """Return an index's name as the names of its variables spell it."""
    return re.sub(r"[^A-Za-z0-9]", "_", index_name).upper()


def proxies(host_alias: str = "") -> dict[str, str]:
    """Return the caller's proxy variables, in upper and lower case, or else pip's proxy as such.

    A proxy on the caller's loopback is given by `host_alias`, if there is one.
    """
    variables = {name: os.environ.get(name, "") for name in _PROXY_VARIABLES}
    if not any(variables.values()):
        variables = dict.fromkeys(("http_proxy", "https_proxy"), _pip_setting("proxy"))
    variables = {name: _with_host_alias(value, host_alias) for name, value in variables.items()}
    variables |= {name: os.environ.get(name, "") for name in ("NO_PROXY", "no_proxy")}
    return {name: value for name, value in variables.items() if value}


def _with_host_alias(address: str, host_alias: str) -> str:
    if not host_alias:
        return address
    return _LOOPBACK.sub(host_alias, address)


def loopback_servers() -> list[str]:
    """Return the host and port of each of the caller's proxies and registries on the loopback."""
    addresses = [value for name, value in proxies().items() if name.upper() != "NO_PROXY"]
    addresses += [value for name, value in uv_variables().items() if name.endswith(_UV_INDEXES)]
    addresses += [_npm_settings().get(key, "") for key in _NPM_PROXY_KEYS]
    addresses += [*named_indexes().values(), *npm_registries().values(), crates_mirror() or ""]
    servers = {found[0] + (found[1] or "") for found in _LOOPBACK.finditer(" ".join(addresses))}
    return sorted(servers)


def certificates() -> bytes | None:
    """Return the certificate bundle that the caller's pip or OpenSSL uses, if one is set."""
    paths = [os.environ.get(variable) for variable in _HOST_BUNDLE_VARIABLES]
    paths.append(_pip_setting("cert"))
    for path in paths:
        if path and Path(path).is_file():
            return Path(path).read_bytes()
    return None


# pip and uv


def _pip_config_files() -> list[Path]:
    """Return the files that pip reads on this system. A later one beats an earlier one."""
    home = Path.home()
    name = "pip.conf"
    if sys.platform == "win32":
        name = "pip.ini"
        system = [_folder("PROGRAMDATA", Path("C:/ProgramData")) / "pip"]
        user = [home / "pip", _user_config_folder() / "pip"]
    elif sys.platform == "darwin":
        system = [Path("/Library/Application Support/pip")]
        user = [home / ".pip", home / "Library/Application Support/pip"]
        if not user[1].is_dir():
            user[1] = home / ".config/pip"
    else:
        system = [*(folder / "pip" for folder in _xdg_system_folders()), Path("/etc")]
        user = [home / ".pip", _user_config_folder() / "pip"]

    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    if named and Path(named).expanduser().exists():
        files = [folder / name for folder in (*system, Path(sys.prefix))]
        return [*files, Path(named).expanduser()]
    return [folder / name for folder in (*system, *user, Path(sys.prefix))]


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default)


def _user_config_folder() -> Path:
    if sys.platform == "win32":
        return _folder("APPDATA", Path.home() / "AppData/Roaming")
    return _folder("XDG_CONFIG_HOME", Path.home() / ".config")


def _xdg_system_folders() -> list[Path]:
    return [Path(folder) for folder in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]


def _pip_variable(name: str) -> str:
    return os.environ.get(f"PIP_{name.upper().replace('-', '_')}", "")


def _pip_setting(name: str) -> str:
    """Return one of the settings of `pip install`, from its variable or its files, or ""."""
    by_section = {}
    for file in _pip_config_files():
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read(file, encoding="utf-8-sig")
        except (configparser.Error, UnicodeError):
            continue  # The caller's own pip reports a file that it cannot read.
        for section in parser.sections():
            for key, value in parser.items(section):
                if key.replace("_", "-").removeprefix("--") == name:
                    by_section[section] = value
    return _pip_variable(name) or by_section.get("install") or by_section.get("global", "")


def _uv_config_files() -> list[Path]:
    """Return the caller's uv.toml files, apart from any project's. An earlier one beats a later."""
    if os.environ.get("UV_CONFIG_FILE"):
        return [Path(os.environ["UV_CONFIG_FILE"]).expanduser()]
    if os.environ.get("UV_NO_CONFIG", "").lower() in ("1", "true", "yes", "on"):
        return []
    folders = [*_xdg_system_folders(), Path("/etc")]
    if sys.platform == "win32":
        folders = [_folder("PROGRAMDATA", Path("C:/ProgramData"))]
    system = [folder / "uv/uv.toml" for folder in folders]
    existing = [file for file in system if os.access(file, os.R_OK)]
    return [_user_config_folder() / "uv/uv.toml", *existing[:1]]


def _uv_config_indexes() -> list[dict[str, Any]]:
    """Return the indexes in those files, in uv's order, each as a table of `[[index]]`."""
    indexes = []
    for file in _uv_config_files():
        try:
            settings = tomllib.loads(file.read_text("utf-8-sig"))
            indexes += [dict(index) for index in settings.get("index", [])]
            for table in (settings.get("pip", {}), settings):
                indexes += [{"url": url} for url in table.get("extra-index-url", [])]
                indexes.append({"url": table.get("index-url"), "default": True})
        except (OSError, ValueError, AttributeError, TypeError):
            continue  # The caller's own uv reports a file that it cannot read.
    # An index on the caller's disk cannot be seen from inside.
    return [index for index in indexes if str(index.get("url")).startswith("http")]


def _uv_address(index: dict[str, Any]) -> str:
    """Return an index as uv's variables give it. By its name, uv finds its credentials."""
    if index.get("name"):
        return f"{index['name']}={index['url']}"
    return str(index["url"])


def pypi_url() -> str:
    """Return the address of PyPI's index."""
    return urljoin(str(DEFAULT_INDEX), "/simple")


def is_pypi(url: str) -> bool:
    """Return whether an address is one of PyPI's."""
    return url.split("/")[2:3] == pypi_url().split("/")[2:3]


def _default_index_address() -> str:
    """Return the index that the caller has set for uv or pip, as uv's variables give it."""
    for_uv = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL")
    from_variable = for_uv or _pip_variable("index-url")
    if from_variable:
        return from_variable
    for index in _uv_config_indexes():
        if index.get("default"):
            return _uv_address(index)
    return _pip_setting("index-url")


def default_index() -> tuple[str, str]:
    """Return the name and the address of the caller's default Python index. Each may be ""."""
    name, url = _NAME_AND_URL.findall(_default_index_address())[0]
    return name, url


def index_url() -> str:
    """Return the address of the caller's default Python index, or ""."""
    _, url = default_index()
    return url


def pip_config() -> str:
    """Return a pip.conf with the caller's default index and its credentials, or ""."""
    name, url = default_index()
    if not url:
        return ""
    if not _URL_CREDENTIALS.search(url):
        url = with_login(url, f"UV_INDEX_{variable_part(name)}") or url
    trusted_hosts = uv_variables().get("UV_INSECURE_HOST", "").split()
    if url.startswith("http://"):  # Unlike uv, pip would ignore it.
        trusted_hosts.append(host_of(url))
    return f"[global]\nindex-url = {url}\ntrusted-host = {' '.join(trusted_hosts)}\n"


def named_indexes() -> dict[str, str]:
    """Return the addresses of the indexes that the caller has named for uv, by name."""
    indexes = {}
    for index in reversed(_uv_config_indexes()):
        if index.get("name"):
            indexes[str(index["name"])] = str(index["url"])
    for variable in ("UV_INDEX", "UV_DEFAULT_INDEX"):
        indexes.update(re.findall(r"(?:^|\s)([\w.-]+)=(\S+)", os.environ.get(variable, "")))
    return indexes


def uv_variables(host_alias: str = "") -> dict[str, str]:
    """Return the variables that give uv the caller's indexes and proxy."""
    # An index on the caller's disk cannot be seen from inside.
    extra = [url for url in _pip_setting("extra-index-url").split() if url.startswith("http")]
    variables = {
        "UV_DEFAULT_INDEX": _default_index_address(),
        "UV_EXTRA_INDEX_URL": " ".join(extra),
        "UV_INSECURE_HOST": " ".join(_pip_setting("trusted-host").split()),
    }
    for name, value in os.environ.items():
        if name.startswith(_UV_PREFIXES) or name in _UV_NAMES:
            variables[name] = value
    searched_first = variables.get("UV_INDEX", "").split()
    for index in _uv_config_indexes():
        if not (index.get("default") or index.get("explicit") or index.get("format") == "flat"):
            searched_first.append(_uv_address(index))
    variables["UV_INDEX"] = " ".join(searched_first)
    variables |= proxies(host_alias)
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


def npmrc(host_alias: str = "") -> str:
    """Return an .npmrc with the caller's private registries, their tokens and the proxy.

    A token for the public registry is left out: installing does not need it, and it can publish.
    """
    registries = npm_registries()
    hosts = tuple(f"//{host_of(url)}/" for url in registries.values())
    lines = []
    for key, value in _npm_settings().items():
        if key in _NPM_PROXY_KEYS:
            lines.append(f"{key}={_with_host_alias(value, host_alias)}\n")
        elif key in registries or key in _NPM_KEYS or key.startswith(hosts):
            lines.append(f"{key}={value}\n")
    return "".join(lines)


def _node_certificates() -> list[bytes]:
    paths = (os.environ.get("NODE_EXTRA_CA_CERTS"), _npm_settings().get("cafile"))
    return [Path(path).read_bytes() for path in paths if path and Path(path).is_file()]
