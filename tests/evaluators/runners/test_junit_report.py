"""JUnit XML as vitest, jest-junit and others write it, and as nobody should."""

import pytest

from proofmill.evaluators.runners.junit import parse_report
from proofmill.evaluators.runners.junit.parse_report import (
    FileLocator,
    UnreadableReport,
    read_cases,
    to_test_run,
)
from proofmill.sandbox.git.tree import Tree

TEST = "web/src/a.test.ts"
TREE = Tree().overlay(
    {TEST: "test.todo('later')", "web/src/a.ts": "", "admin/src/a.test.ts": "", "src/a.test.ts": ""}
)


def run_of(cases, suite="", folders=("web", "")):
    report = f"<testsuites><testsuite {suite}>{cases}</testsuite></testsuites>"
    locator = FileLocator(TREE, [TEST], folders, "/work")
    return to_test_run(read_cases(report.encode()), locator, "web")


def outcomes(run):
    return {test: result.outcome for test, result in run.results.items()}


@pytest.mark.parametrize("folders", [("web", ""), ("",)])
@pytest.mark.parametrize(
    ("case", "suite", "title"),
    [
        ('classname="src/a.test.ts" name="sum &gt; adds"', 'name="src/a.test.ts"', "sum > adds"),
        ('classname="sum adds" name="sum adds" file="src/a.test.ts"', 'name="sum"', "sum adds"),
        ('classname=" adds" name=" adds" file="src/a.test.ts"', 'name="undefined"', "adds"),
        ('classname="sum" name="adds"', 'name="./web/src/a.test.ts"', "sum > adds"),
        ('classname="sum" name="adds"', 'file="/work/web/src/a.test.ts"', "sum > adds"),
        ('name="a::b [1]" file="file:///work/web/src/a.test.ts"', "", "a:b (1)"),
    ],
)
def test_an_id_names_the_file_from_the_top_and_then_the_title(case, suite, title, folders):
    assert run_of(f"<testcase {case}/>", suite, folders).collected == [f"{TEST}::{title}"]


def test_a_case_that_names_no_file_still_counts():
    run = run_of('<testcase classname="sum" name="adds"><failure/></testcase>')
    assert outcomes(run) == {"web::sum > adds": "failed"}


def test_namesakes_keep_their_own_results():
    case = '<testcase name="adds">{}</testcase>'
    run = run_of("".join(map(case.format, ["<failure/>", "", "<skipped/>"])), f'name="{TEST}"')
    assert list(outcomes(run).items()) == [
        (f"{TEST}::adds", "failed"),
        (f"{TEST}::adds[2]", "passed"),
        (f"{TEST}::adds[3]", "skipped"),
    ]


@pytest.mark.parametrize(
    ("case", "outcome"),
    [
        ('<testcase name="a"><skipped/><error/></testcase>', "failed"),
        ('<testcase name="a" status="failed"/>', "failed"),
        ('<testcase name="a" status="disabled"/>', "skipped"),
        ('<testcase name="a"><system-out>&lt;failure/></system-out></testcase>', "passed"),
        ('<testsuite><testcase name="a"><x:failure xmlns:x="y"/></testcase></testsuite>', "failed"),
        ('<testcase name="sum later" time="0"/>', "skipped"),
        ('<testcase name="calculater" time="0"/>', "passed"),
        ('<testcase name="a \x1b\x01"/>', "passed"),
    ],
)
def test_outcomes(case, outcome):
    assert list(outcomes(run_of(case, f'name="{TEST}"')).values()) == [outcome]


@pytest.mark.parametrize(
    "case",
    [
        '<testcase classname="src/a.test.ts" name="src/a.test.ts">{}</testcase>',
        '<testcase classname="Test suite failed to run" name="src/a.test.ts">{}</testcase>',
        "{}",
    ],
)
def test_a_file_that_does_not_load_is_counted_as_a_file(case):
    run = run_of(case.format("<error>Cannot find module 'left-pad'</error>"), f'name="{TEST}"')
    assert (run.tests, list(run.files)) == ({}, [TEST])
    assert run.files[TEST].lacks_dependency


@pytest.mark.parametrize(
    "stack",
    [
        " \u276f sum src/a.ts:2:9\n \u276f src/a.test.ts:7:1",
        f"  at sum (/work/web/src/a.ts:2:9)\n  at new Promise (node:x:1:1)\n  at /work/{TEST}:7:1",
    ],
)
def test_a_failure_has_its_values_and_its_places(stack):
    failure = f'<failure type="Error" message="no">Error: no\n\nReceived: 6\n{stack}</failure>'
    (result,) = run_of(f'<testcase name="a">{failure}</testcase>').tests.values()
    assert result.message == "Error: no Received: 6"
    assert result.frames == [("web/src/a.ts", 2), (TEST, 7)]


@pytest.mark.parametrize(
    ("report", "reason"),
    [
        (b"", "not valid XML"),
        (b'<testsuite><testcase name="a"/>', "not valid XML"),
        (b"<testsuite/><testsuite/>", "not valid XML"),
        (b'<?xml version="1.0" encoding="nonsense"?><testsuite/>', "not valid XML"),
        (b'<!DOCTYPE a [<!ENTITY b "c">]><testsuite name="&b;"/>', "DTD"),
        (b'<html><testcase name="a"/></html>', "not JUnit"),
        (b'<testsuite errors="1"><testcase name="a"/></testsuite>', "counts failures"),
        (b"<testsuite>%s</testsuite>" % (b"<a/>" * 101), "too large"),
    ],
)
def test_a_report_that_cannot_be_believed_is_refused(report, reason, monkeypatch):
    monkeypatch.setattr(parse_report, "_MAX_TAGS", 100)
    with pytest.raises(UnreadableReport, match=reason):
        read_cases(report)


def test_deep_nesting_is_no_crash():
    report = b"<testsuite>" * 5000 + b'<testcase name="a"/>' + b"</testsuite>" * 5000
    assert [case.name for case in read_cases(report)] == ["a"]
