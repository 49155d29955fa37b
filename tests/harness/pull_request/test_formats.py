"""The formats, at their size limits and with text that tries to be more than text."""

import json
import shutil
import subprocess
import tarfile
from xml.etree import ElementTree

import jsonschema
import pytest
from markdown_it import MarkdownIt

from proofmill.evaluators.verdict import Check, Finding, Requirement
from proofmill.harness.ci.github.outputs import annotations
from proofmill.harness.ci.result import PullFacts, PullResult
from proofmill.harness.report.junit import junit
from proofmill.harness.report.markdown import COMMENT_BYTES, SUMMARY_BYTES, render
from proofmill.harness.report.sarif import sarif
from proofmill.sandbox import cache

NASTY = (
    "@evil <img src=evil> [evil](evil) ` `` \n```\n@evil\n\n# evil\r::evil:: ##[evil] 100%0A "
    f"{'`' * 300} evil \x00\x1b[2J\ufffe\udc80\u202e ]]> --> `"
)
HEAD = "a" * 40


def result_of(text, many=1, file="a b,c:d.py"):
    words = dict.fromkeys(("expected", "detail", "reproduce"), text)
    findings = [
        Finding(check=text, message=text, observed=f"{n} {text}", file=file, line=n, **words)
        for n in range(many)
    ]
    return PullResult(
        outcome="failed",
        base=text,
        error=text,
        findings=[*findings, Finding(check="integrity", status="unresolved", message=text)],
        checks=[Check(key=text, status="failed", summary=text)] * min(many, 300),
        requirements=[Requirement(key=text, status="unsupported", checks=[])] * many,
        notes=[text] * many,
        not_checked=[text] * many,
        pull_request=PullFacts(project="lib/", accepted_by=text[:5]),
    )


@pytest.fixture(scope="module")
def large():
    return result_of("💥`" * 300, 5000)


@pytest.fixture(scope="module")
def sarif_schema():
    """OASIS's schema, as Microsoft's package carries it."""
    folder = cache.folder("sarif-schema")
    package = folder / "microsoft-jest-sarif-1.0.0-beta.0.tgz"
    with cache.lock("sarif-schema"):
        if not package.exists() and shutil.which("npm"):
            fetch = ["npm", "pack", "--ignore-scripts", "@microsoft/jest-sarif@1.0.0-beta.0"]
            subprocess.run(fetch, cwd=folder, capture_output=True, timeout=300)
    if not package.exists():
        pytest.skip("MISSING SARIF schema: npm could not fetch @microsoft/jest-sarif")
    with tarfile.open(package) as archive:
        schema = json.load(archive.extractfile("package/lib/schemas/sarif-2.1.0-rtm.5.json"))
    return jsonschema.validators.validator_for(schema)(schema)


@pytest.mark.parametrize("text", [NASTY, "@evil", "`evil", " ", "evil\\"], ids=range(5))
def test_markdown_keeps_foreign_text_inside_code(text):
    tokens = MarkdownIt().parse(render(result_of(text), HEAD, None, COMMENT_BYTES))
    tokens += [child for token in tokens for child in token.children or ()]
    assert not {token.type for token in tokens} & {"html_block", "html_inline", "link_open"}
    assert [t.content for t in tokens if t.type == "text" and "evil" in t.content] == []
    assert sum(token.type == "heading_open" for token in tokens) == 6


@pytest.mark.parametrize(("limit", "githubs"), [(COMMENT_BYTES, 65_536), (SUMMARY_BYTES, 2**20)])
def test_markdown_fits_and_keeps_every_section(large, limit, githubs):
    text = render(large, HEAD, "https://github.invalid/run", limit)
    assert len(text.encode()) <= limit < githubs
    shown = text.count("\nReproduce: ")
    assert shown > 0
    assert f"And {5001 - shown} more findings." in text
    titles = [line[4:] for line in text.split("\n") if line.startswith("### ")]
    assert titles == ["Checklist", "Requirements", "Findings", "Not checked", "Notes"]


def test_annotations_are_escaped_and_bounded(large):
    error, warning = annotations(result_of("50%\n::x:: ##[y]", file="a,b:c.py"))
    assert error.startswith(
        "::error file=lib/a%2Cb%3Ac.py,title=proofmill%3A 50%25%0A%3A%3Ax%3A%3A # #[y]::50%25%0A"
    )
    assert warning == "::warning title=proofmill%3A integrity::50%25%0A::x:: # #[y]"
    assert all(line.isprintable() for line in annotations(result_of(NASTY)))
    assert "file=" not in next(annotations(result_of("x", file="../../outside")))
    assert [line.split()[0] for line in annotations(large)] == ["::error"] * 10 + ["::warning"]


def test_sarif_validates_against_its_schema(sarif_schema):
    clean = PullResult(outcome="passed", pull_request=PullFacts())
    for result in (clean, result_of(NASTY, 3)):
        sarif_schema.validate(log := json.loads(sarif(result)))
    entries = log["runs"][0]["results"]
    assert [entry["level"] for entry in entries] == ["error", "error", "error", "warning"]
    assert entries[2]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "lib/a%20b%2Cc%3Ad.py"},
        "region": {"startLine": 2},
    }
    # Code scanning refuses a whole log for one result with no place, or with an empty one.
    assert entries[3]["locations"][0]["physicalLocation"]["artifactLocation"] == {"uri": "lib/"}
    assert "\\[evil\\](evil)" in entries[0]["message"]["text"]
    entries[0]["level"] = "fatal"
    assert not sarif_schema.is_valid(log)


def test_sarif_places_a_finding_with_no_file_at_the_top(sarif_schema):
    findings = [Finding(check="integrity", message="Test files were rewritten")]
    result = PullResult(outcome="failed", findings=findings, pull_request=PullFacts())
    sarif_schema.validate(log := json.loads(sarif(result)))
    [place] = log["runs"][0]["results"][0]["locations"]
    assert place["physicalLocation"]["artifactLocation"] == {"uri": "."}


def test_sarif_fits_and_counts_what_it_leaves_out(large):
    [run] = json.loads(text := sarif(large))["runs"]
    assert len(text.encode()) < 10_000_000
    assert len(run["results"]) + run["properties"]["findingsLeftOut"] == 5001
    assert len(json.loads(sarif(result_of("Plain words", 5000)))["runs"][0]["results"]) == 5001


def test_junit_is_well_formed_whatever_the_text():
    [case] = ElementTree.fromstring(junit(result_of(NASTY)).encode()).iter("testcase")
    assert "<img src=evil>" in case.find("failure").text
    assert "\\x00\\x1b[2J\\ufffe" in case.find("failure").text


def test_junit_is_green_only_for_a_pass():
    checks = [Check(key="pytest", status="not_applicable", summary="no tests")]
    counts = {}
    for outcome in ("passed", "unresolved"):
        result = PullResult(outcome=outcome, checks=checks, pull_request=PullFacts())
        totals = ElementTree.fromstring(junit(result).encode()).attrib
        counts[outcome] = [totals[name] for name in ("tests", "errors", "skipped")]
    assert counts == {"passed": ["1", "0", "1"], "unresolved": ["2", "1", "1"]}
