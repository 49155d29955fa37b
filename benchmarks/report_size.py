"""How much longer a report of 50 iterations takes to open than a small one.

Both records are synthetic. The two pages are opened in turn by one Chromium, so that the ratio
holds on a busy machine. Run it with the Python that proofmill is installed in.
"""

import random
import statistics
import struct
import sys
import tempfile
import time
import zlib
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from proofmill.evaluators.verdict import Check, Finding, Verdict
from proofmill.harness.record import events
from proofmill.harness.record.result import Result, Usage
from proofmill.harness.record.state_from_events import RunState
from proofmill.harness.record.store import RunRecord
from proofmill.harness.report.html.page import write_report
from proofmill.sandbox.backends.local_base import find_chromium

ROUNDS = 9
CHECKS = 20
QUIET = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
# Markup characters and lines of alternating kinds are what costs a page the most.
LINE = '    if total < 10 and name != "<b>": return f"{name!r} & {total}"'
_PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def screenshot(seed: int, noisy_rows: int) -> bytes:
    """A PNG of 1280 by 720 that gains 1.3 kB with each row of noise."""

    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    noise = random.Random(seed).randbytes
    rows = (b"\0" + (noise(1280) if row < noisy_rows else b"\xee" * 1280) for row in range(720))
    header = b"IHDR" + struct.pack(">IIBBBBB", 1280, 720, 8, 0, 0, 0, 0)
    chunks = (header, b"IDAT" + zlib.compress(b"".join(rows), 1), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


def make_record(folder: Path, iterations: int, bulk: int) -> Path:
    """Each iteration has `bulk` changed files, twice as many tool calls, and a screenshot."""
    folder.mkdir(parents=True)
    record = RunRecord(folder, RunState(), lambda event: None)
    origin = {"run": folder.name, "command": "run", "base": None, "sandbox": "docker"}
    record.emit(events.Started(proofmill="0", **origin))
    for number in range(1, iterations + 1):
        record.emit(
            events.IterationStarted(
                task="task", number=1, tasks=1, iteration=number, cap=iterations
            )
        )
        _converse(record, 2 * bulk)
        verdict = _attempt(record, number, bulk)
        record.emit(events.Critiqued(text=f"{LINE}\n" * 10 * bulk))
    record.end(Result(**dict(verdict), **origin, stop="iteration_cap", iterations=iterations))
    return folder


def _converse(record: RunRecord, turns: int) -> None:
    usage = Usage(input_tokens=1000, output_tokens=100, usd=0.01)
    said = {
        "text": "Next.",
        "calls": [events.RecordedCall(name="shell", arguments={"command": "pytest"})],
    }
    record.emit(events.Prompted(role="generator", system="Build.", text="The task."))
    for _ in range(turns):
        record.emit(events.Replied(role="generator", model="m", usage=usage, total=usage, **said))
        record.emit(events.Prompted(role="generator", text="", results=[f"{LINE}\n" * 150]))


def _attempt(record: RunRecord, number: int, bulk: int) -> Verdict:
    stage, tree = f"evidence/task/{number}", f"{number:040}"
    hunk = "@@ -1,200 +1,200 @@\n" + f"-{LINE}\n+{LINE}\n" * 200
    patch = "".join(f"diff --git a/{n} b/{n}\n--- a/{n}\n+++ b/{n}\n{hunk}" for n in range(bulk))
    diff = record.keep(f"{stage}/attempt.diff", patch)
    record.emit(events.Attempted(commit=tree, tree=tree, diff=diff, files=bulk, left_out={}))
    picture = record.keep(f"{stage}/check-0/screenshot.png", screenshot(number, 8 * bulk))
    log = record.keep(f"{stage}/pytest.log", f"{LINE}\n" * 100 * bulk)
    checks = [
        Check(key=f"check-{n}", status="failed" if n < bulk else "passed", summary="1 test")
        for n in range(CHECKS)
    ]
    findings = [
        Finding(check=check.key, message="It holds", detail=LINE, evidence=log if n else picture)
        for n, check in enumerate(checks[:bulk])
    ]
    verdict = Verdict(outcome="failed", checks=checks, findings=findings)
    record.emit(events.Evaluated(tree=tree, plan_revision=1, verdict=verdict))
    return verdict


def seconds_to_open(browser: Browser, report: Path) -> float:
    with browser.new_page() as page:
        start = time.perf_counter()
        page.goto(report.as_uri())
        page.evaluate(_PAINTED)
        return time.perf_counter() - start


def main() -> None:
    chromium = find_chromium() or sys.exit("Chromium was not found. Set PROOFMILL_CHROMIUM.")
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        shapes = {"small": (2, 1), "large": (50, 20)}
        folders = [make_record(Path(scratch, name), *shape) for name, shape in shapes.items()]
        sizes = [sum(f.stat().st_size for f in d.rglob("*") if f.is_file()) for d in folders]
        reports = [write_report(folder) for folder in folders]
        with playwright.chromium.launch(executable_path=chromium, args=QUIET) as browser:
            seconds_to_open(browser, reports[0])
            rounds = [[seconds_to_open(browser, r) for r in reports] for _ in range(ROUNDS)]
        for n, (iterations, _) in enumerate(shapes.values()):
            print(
                f"{iterations:2} iterations: record {sizes[n] / 1e6:5.1f} MB, "
                f"report {reports[n].stat().st_size / 1e6:4.1f} MB, "
                f"opens in {statistics.median(times[n] for times in rounds):.2f} s"
            )
    ratios = sorted(large / small for small, large in rounds)
    spread = f"{ratios[0]:.1f} to {ratios[-1]:.1f}"
    print(f"ratio: {statistics.median(ratios):.1f} (median of {ROUNDS} rounds, {spread})")


if __name__ == "__main__":
    main()
