"""`build`: runs offline, in the work folder of each commit."""

import re

from proofmill.sandbox.apps.needs import BUILD_SECONDS, Fault, Needs, readable
from proofmill.sandbox.protocol import Sandbox
from proofmill.sandbox.tree import FILE, Tree

# A build may renew a committed bundle. It may not rewrite what the tests are made of.
_JUDGED_AS_COMMITTED = re.compile(r"\.(py|toml|ini|cfg)$|(^|/)(tests?|testing|fixtures)/")


def run_build(sandbox: Sandbox, tree: Tree, needs: Needs) -> Fault | None:
    if needs.build is None:
        return None
    sandbox.mark()
    seconds = needs.timeout or BUILD_SECONDS
    done = sandbox.run(["sh", "-c", needs.build], timeout=seconds, merge_output=True)
    for path in filter(_JUDGED_AS_COMMITTED.search, sandbox.altered()):
        if (entry := tree.get(path)) and (data := tree.read(path)) is not None:
            sandbox.write(path, data)
            if entry.mode != FILE:
                sandbox.run(["chmod", "+x", f"./{path}"], timeout=seconds)
    if done.ok:
        return None
    log = readable(done.stdout).replace(f"{sandbox.layout.work}/", "")
    return Fault("build", "The build", done.ending, needs.build, log)
