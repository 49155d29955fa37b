"""Fetches scripts, styles and fonts from other hosts into the cache, for a browser that is offline.

They are fetched in a sandbox that has network and holds nothing of the project.
"""

import json
import mimetypes
import posixpath
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urldefrag, urljoin
from weakref import WeakKeyDictionary

from proofmill.evaluators.formatting import last_line
from proofmill.evaluators.web.npm_cdns import PackageFile, package_file
from proofmill.sandbox import cache
from proofmill.sandbox.env.app_requirements import AppRequirements
from proofmill.sandbox.env.layers import Layers
from proofmill.sandbox.exec.client import inside_source
from proofmill.sandbox.exec.protocol import Backend, Sandbox, SandboxError, SandboxOptions
from proofmill.sandbox.package_registries import clean_log, online_variables

MAX_ASSETS = 200
MAX_ASSET_BYTES = 10 * 2**20
MAX_TOTAL_BYTES = 60 * 2**20
_MAX_PACKAGES = 30
_TOTAL_SECONDS = 300
_COMMAND_SECONDS = 90
_NODE = "22"
_CACHE = "assets"

_IN_STYLE = re.compile(r"""(?:url\(\s*["']?|@import\s*["'])([^"'()\s]{1,500})""")
_IN_MODULE = re.compile(r"""\b(?:from|import)\s*["'](\.{1,2}/[\w./-]{1,200}\.m?js)["']""")
_UNUSED_FONT = re.compile(r"\.eot\b|\.svg[^#]*#")
_MEDIA_TYPES = mimetypes.MimeTypes().types_map[True] | {
    ".js": "text/javascript; charset=utf-8",
    ".mjs": "text/javascript; charset=utf-8",
    ".cjs": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
}
_UNPACK = """\
set -e; mkdir "$1"; cd "$1"
npm pack --loglevel=error --fetch-retries=1 -- "$2"
tar -xzf ./*.tgz --strip-components=1
chmod -R u+rwX .; find . -type l -delete
"""


@dataclass(frozen=True)
class Asset:
    body: bytes
    media_type: str


class NotFetched(Exception):
    """An asset could not be had. The message says why, as a clause."""


class NoSuchAsset(NotFetched):
    """The address is wrong, so the page would miss the asset with network too."""


@dataclass
class Assets:
    """The assets that pages get, by address, and why the others could not be had."""

    served: dict[str, Asset] = field(default_factory=dict)
    failures: dict[str, NotFetched] = field(default_factory=dict)


# A failure is remembered for one command, and never stored: the next may have network.
_failures: WeakKeyDictionary[Backend, dict[str, NotFetched]] = WeakKeyDictionary()


class AssetFetcher:
    """Collects assets, within limits on their number, size and time. The caller has to close it."""

    def __init__(self, backend: Backend) -> None:
        self.assets = Assets()
        self._backend = backend
        self._failures = _failures.setdefault(backend, {})
        self._seconds_spent = 0.0
        self._sandbox: Sandbox | None = None
        self._variables: dict[str, str] = {}
        self._has_npm = False
        self._packages: dict[str, str | NotFetched] = {}

    def close(self) -> None:
        if self._sandbox:
            self._sandbox.close()
        self._sandbox = None

    def add(self, urls: Iterable[str], *, any_host: bool) -> None:
        """Fetch the assets and what they load. Without `any_host`, only npm's registry is asked."""
        served, failures = self.assets.served, self.assets.failures
        queue = list(dict.fromkeys(urls))[: 2 * MAX_ASSETS]
        for url in queue:
            if url in served or url in failures:
                continue
            try:
                if len(served) + len(failures) >= MAX_ASSETS:
                    raise NotFetched(f"there are more than {MAX_ASSETS} assets")
                asset = self._get(url, any_host)
                if sum(len(each.body) for each in (asset, *served.values())) > MAX_TOTAL_BYTES:
                    raise NotFetched(f"the assets are over {MAX_TOTAL_BYTES // 2**20} MB in all")
            except NotFetched as failure:
                failures[url] = failure
            else:
                served[url] = asset
                queue += _loaded_by(url, asset)[:MAX_ASSETS]

    def _get(self, url: str, any_host: bool) -> Asset:
        key = cache.key_of(url, any_host)
        stored = cache.load_bytes(_CACHE, key)
        if stored is not None:
            media_type, _, body = stored.partition(b"\n")
            return Asset(body, media_type.decode())
        if key in self._failures:
            raise self._failures[key]
        if self._seconds_spent > _TOTAL_SECONDS:
            raise NotFetched(f"fetching the assets took more than {_TOTAL_SECONDS} s")
        started = time.monotonic()
        try:
            asset = self._fetch(url, any_host)
        except NotFetched as failure:
            self._failures[key] = failure
            raise
        except SandboxError as error:
            self._failures[key] = NotFetched(last_line(str(error)))
            raise self._failures[key] from None
        finally:
            self._seconds_spent += time.monotonic() - started
        cache.store_bytes(_CACHE, key, f"{asset.media_type}\n".encode() + asset.body)
        return asset

    def _fetch(self, url: str, any_host: bool) -> Asset:
        file = package_file(url)
        if file is None:
            if not any_host:
                raise NotFetched("it is no file of an npm package")
            return self._download(url)
        with suppress(NotFetched, SandboxError):
            return self._from_npm(file, unminified=False)
        if any_host:
            with suppress(NotFetched):
                return self._download(url)
        return self._from_npm(file, unminified=True)

    def _download(self, url: str) -> Asset:
        sandbox = self._online()
        script, file = f"{sandbox.layout.own}/download_asset.py", f"{sandbox.layout.tmp}/asset"
        source = inside_source("proofmill.evaluators.inside", "download_asset")
        sandbox.write(script, source.encode())
        argv = [sandbox.layout.python, script, url, file, str(MAX_ASSET_BYTES)]
        result = sandbox.run(argv, timeout=_COMMAND_SECONDS, variables=self._variables)
        body = sandbox.read(file, MAX_ASSET_BYTES) if result.ok else None
        if body is None:
            raise NotFetched(last_line(clean_log(result.stdout)) or f"its download {result.ending}")
        return Asset(body, last_line(result.stdout))

    def _from_npm(self, file: PackageFile, *, unminified: bool) -> Asset:
        if file.package not in self._packages:
            self._packages[file.package] = self._unpack(file)
        folder = self._packages[file.package]
        if isinstance(folder, NotFetched):
            raise folder
        sandbox = self._online()
        try:
            manifest = dict(json.loads(sandbox.read(f"{folder}/package.json", 2**20) or b"{}"))
        except (ValueError, TypeError, RecursionError):
            manifest = {}
        for path in file.candidates(manifest, unminified=unminified):
            if path.startswith(("/", "..")):
                continue
            body = sandbox.read(f"{folder}/{path}", MAX_ASSET_BYTES)
            if body is not None:
                suffix = posixpath.splitext(path)[1]
                return Asset(body, _MEDIA_TYPES.get(suffix, "application/octet-stream"))
        is_wrong = file.is_exact and not any(path.endswith("+esm") for path in file.paths)
        kind = NoSuchAsset if is_wrong else NotFetched
        limit = MAX_ASSET_BYTES // 2**20
        raise kind(f"the npm package {file.package} has no such file, of up to {limit} MB")

    def _unpack(self, file: PackageFile) -> str | NotFetched:
        """Return the folder that holds the file's package, or why there is none."""
        if len(self._packages) >= _MAX_PACKAGES:
            return NotFetched(f"the assets come from more than {_MAX_PACKAGES} packages")
        sandbox = self._with_npm()
        folder = f"{sandbox.layout.tmp}/package-{len(self._packages)}"
        argv = ["sh", "-c", _UNPACK, "sh", folder, file.package]
        result = sandbox.run(argv, timeout=_COMMAND_SECONDS, variables=self._variables)
        if result.ok:
            return folder
        code = re.search(r"npm (?:error|ERR!) code (\w+)", result.stderr)
        if code and code[1] in ("E404", "ETARGET"):
            kind = NoSuchAsset if file.is_exact else NotFetched
            return kind(f"npm's registry has no {file.package}")
        return NotFetched(
            f"npm could not fetch {file.package} ({code[1] if code else result.ending})"
        )

    def _online(self, environment: str | None = None) -> Sandbox:
        if self._sandbox is None:
            options = SandboxOptions(environment=environment, network=True, fetches_packages=True)
            self._sandbox = self._backend.open(options)
            self._variables = online_variables(self._sandbox)
        return self._sandbox

    def _with_npm(self) -> Sandbox:
        """Return the sandbox, or a new one with Node if it has no npm."""
        if not self._has_npm and not self._online().run(["sh", "-c", "npm -v"], timeout=60).ok:
            node = AppRequirements(node=_NODE)
            layer = Layers(self._backend, node, SandboxOptions(), lambda _: None, None).base_layer
            self.close()
            self._online(layer)
        self._has_npm = True
        return self._online()


def _loaded_by(url: str, asset: Asset) -> list[str]:
    """Return the addresses of what a style loads, or a module imports from beside itself."""
    text = asset.body.decode(errors="replace")
    references = []
    if asset.media_type.startswith("text/css"):
        references = [each for each in _IN_STYLE.findall(text) if not _UNUSED_FONT.search(each)]
    elif "javascript" in asset.media_type:
        references = _IN_MODULE.findall(text)
    urls = []
    for reference in dict.fromkeys(references):
        with suppress(ValueError):
            urls.append(urldefrag(urljoin(url, reference)).url)
    return [each for each in urls if each.startswith(("http://", "https://"))]
