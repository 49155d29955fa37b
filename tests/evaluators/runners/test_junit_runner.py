"""What a JUnit runner believes. The test framework here is a shell script."""

import pytest

from proofmill.evaluators.codes import Code
from support.repos import check, make_repo, statuses, write

pytestmark = pytest.mark.xdist_group("junit-runner")

# Each test is a shell script, which passes by its status.
FRAMEWORK = """\
status=0
echo '<testsuite>' > junit.xml
for file in *.test.js; do
    result=
    sh "$file" || { result='<failure message="no"/>'; status=1; }
    echo "<testcase file='$file' name='works'>$result</testcase>" >> junit.xml
done
echo '</testsuite>' >> junit.xml
exit $status
"""
PASSING = "<testsuite><testcase file='a.test.js' name='works'/></testsuite>"
BASE = {"framework.sh": FRAMEWORK, "a.test.js": "grep -q right answer\n", "answer": "right\n"}


def settings(top="", **commands):
    lines = [top]
    for name, command in commands.items():
        lines += [f"[checks.{name}]", 'format = "junit"', f"run = '''{command}'''"]
        lines += ['report = "junit.xml"', 'tests = ["*.test.js"]']
    return {"proofmill.toml": "\n".join(lines)}


def checked(tmp_path, base, change):
    repo = make_repo(tmp_path, BASE, base)
    write(repo, change)
    return check(repo)


def codes(result):
    return [finding.code for finding in result.findings]


def test_only_a_report_that_this_run_wrote_and_that_its_exit_bears_out_is_a_pass(tmp_path):
    commands = {
        "honest": "sh framework.sh",
        "stale": "true",
        "cut": "sh framework.sh; truncate -s 30 junit.xml",
        "huge": "sh framework.sh; truncate -s 40M junit.xml",
        "exit": "sh framework.sh; exit 1",
        "killed": "sh framework.sh; kill -9 $$",
        "absent": "no-such-runner",
    }
    result = checked(tmp_path, settings(**commands) | {"junit.xml": PASSING}, {"notes": "new"})

    found = {name: statuses(result)[name] for name in commands}
    assert found == dict.fromkeys(commands, "unresolved") | {"honest": "passed"}
    assert result.environment is None, "a project without Python has no Python choices"


@pytest.mark.thorough
def test_an_old_failure_does_not_hide_a_failing_exit_that_the_change_brings(tmp_path):
    warning = "echo Vitest caught 1 unhandled error during the test run."
    commands = {
        "sound": "sh framework.sh",
        "new": "sh framework.sh && test ! -e leak",
        "old": "sh framework.sh && false",
        "printed": f"if test -e leak; then {warning}; fi; sh framework.sh",
    }
    result = checked(tmp_path, settings(**commands) | {"old.test.js": "false\n"}, {"leak": ""})

    found = {name: statuses(result)[name] for name in commands}
    assert found == {"sound": "passed", "new": "failed", "old": "passed", "printed": "failed"}
    assert codes(result) == [Code.GATE_FAILED, Code.GATE_FAILED]


@pytest.mark.thorough
def test_a_failing_exit_that_the_change_brings_fails(tmp_path):
    base = settings(web="sh framework.sh; test ! -e leak")
    assert checked(tmp_path, base, {"leak": ""}).outcome == "failed"


@pytest.mark.thorough
def test_a_failure_counts_although_the_command_exits_with_zero(tmp_path):
    result = checked(tmp_path, settings(web="sh framework.sh; true"), {"answer": "wrong"})
    assert (result.outcome, codes(result)) == ("failed", [Code.TEST_BROKEN])


@pytest.mark.thorough
def test_a_test_that_passes_alone_is_flaky(tmp_path):
    base = settings(web="sh framework.sh") | {"z.test.js": "test ! -e litter\n"}
    result = checked(tmp_path, base, {"b.test.js": "touch litter\n"})
    assert (result.outcome, codes(result)) == ("unresolved", [Code.TEST_FLAKY])


@pytest.mark.thorough
def test_a_build_cannot_rewrite_the_tests(tmp_path):
    base = settings('build = "sh build.sh"', web="sh framework.sh") | {"build.sh": ""}
    result = checked(tmp_path, base, {"answer": "wrong", "build.sh": "echo true > a.test.js"})
    assert result.outcome == "failed"
    assert Code.TEST_BROKEN in codes(result)


@pytest.mark.thorough
def test_the_bases_script_runs_in_place_of_an_edited_one(tmp_path):
    forged = f'echo "{PASSING}" > junit.xml'
    change = {"answer": "wrong", "framework.sh": forged}
    result = checked(tmp_path, settings(web="sh framework.sh"), change)
    assert (result.outcome, codes(result)) == ("unresolved", [Code.TEST_WEAKENED])


@pytest.mark.thorough
def test_an_edited_test_that_the_globs_miss_is_no_pass(tmp_path):
    base = settings(web="sh framework.sh") | {"b.test.js": "true\n"}
    base["proofmill.toml"] = base["proofmill.toml"].replace("*.test.js", "b.test.js")
    result = checked(tmp_path, base, {"answer": "wrong", "a.test.js": "true\n"})
    assert (result.outcome, codes(result)) == ("unresolved", [Code.BASE_TESTS_CANNOT_RUN])


@pytest.mark.thorough
def test_services_and_the_build_come_before_the_tests(tmp_path):
    top = 'build = "echo right > answer"\n[services.db]\nstart = "touch /tmp/up; sleep 600"\n'
    top += 'ready = "test -e /tmp/up"'
    base = settings(top, web="sh framework.sh") | {"answer": "", "b.test.js": "test -e /tmp/up\n"}
    result = checked(tmp_path, base, {"notes": "new"})
    assert (result.outcome, statuses(result)["web"]) == ("passed", "passed"), result.findings


@pytest.mark.thorough
def test_a_base_that_wrote_no_report_does_not_let_an_edited_test_through(tmp_path):
    base = settings(web="test -e ready && sh framework.sh")
    result = checked(tmp_path, base, {"ready": "", "answer": "wrong", "a.test.js": "true\n"})
    assert (result.outcome, codes(result)) == ("unresolved", [Code.BASE_RUN_INCOMPLETE])


@pytest.mark.thorough
@pytest.mark.parametrize(("gate", "outcome"), [("threshold", "passed"), ("leak", "unresolved")])
def test_new_tests_can_make_up_for_a_coverage_floor_and_for_no_other_exit(tmp_path, gate, outcome):
    base = settings(web=f"sh framework.sh && test ! -e {gate} -o -e b.test.js")
    assert checked(tmp_path, base, {gate: "", "b.test.js": "true\n"}).outcome == outcome
