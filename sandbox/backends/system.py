"""`system_packages`: Docker installs them in an image; the other back ends use this machine's."""

import re
import shutil
import subprocess
from collections.abc import Callable, Sequence

from proofmill.sandbox.exec.protocol import UnsupportedConfig


def system_dockerfile(image: str, packages: Sequence[str]) -> bytes:
    return (
        f"FROM {image}\nUSER root\n"
        "RUN apt-get update --error-on=any && DEBIAN_FRONTEND=noninteractive "
        f"apt-get install -y --no-install-recommends {' '.join(packages)} "
        "&& rm -rf /var/lib/apt/lists/*\nUSER 1000:1000\n"
    ).encode()


def refuse_unknown(log: str) -> None:
    if found := re.search(r"Unable to locate package (\S+)|Package '(\S+)' has no install", log):
        raise UnsupportedConfig(
            f"system_packages names {found[1] or found[2]}, which Debian 12 does not have. "
            "Correct the name."
        )


def insist_on_host(backend: str, packages: Sequence[str], say: Callable[[str], None]) -> None:
    if not (dpkg := shutil.which("dpkg-query")):
        say(f"This is no Debian system, so {', '.join(packages)} must be installed already.")
        return
    argv = [dpkg, "--show", "--showformat", "${db:Status-Status} ${Package} ${Provides}\n"]
    rows = subprocess.run(argv, capture_output=True, text=True, check=False).stdout.splitlines()
    have = {n for row in rows if row.startswith("installed ") for n in re.split("[ ,]", row)[1:]}
    if missing := " ".join(name for name in packages if name not in have):
        raise UnsupportedConfig(
            f"--sandbox {backend} uses this machine's programs, and these system_packages are not "
            f"installed: {missing}. Run `sudo apt-get install {missing}`, or use --sandbox docker."
        )
