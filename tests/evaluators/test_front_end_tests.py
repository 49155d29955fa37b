"""The front end's tests count, with the real vitest and jest."""

import json

import pytest

from proofmill.evaluators.codes import Code
from support.repos import check, make_repo, statuses, write

pytestmark = [pytest.mark.thorough, pytest.mark.xdist_group("front-end")]

SETTINGS = """\
node = "22"
setup = ["npm install --prefix web"]

[checks.mypy]
enabled = false

[checks.ruff]
enabled = false

[checks.web]
format = "junit"
run = "npm test --prefix web"
report = "web/junit.xml"
tests = ["web/src/**/*.test.js"]
"""
BACK_END = {
    "api.py": "def price():\n    return 170\n",
    "tests/test_api.py": "import api\n\n\ndef test_price():\n    assert api.price() == 170\n",
}
CART = "web/src/cart.js"
CART_TEST = "web/src/cart.test.js"
CART_TESTS = """
describe("total", () => {
  test("adds", () => { expect(total([1, 2])).toBe(3); });
  test("adds", () => { expect(total([])).toBe(0); });
});
test("label", () => { expect(label("tea")).toMatchInlineSnapshot(`"TEA"`); });
"""
FUNCTIONS = """\
function total(prices) { return prices.reduce((sum, price) => sum + price, 0); }
function label(name) { return name.toUpperCase(); }
"""
OLD_FAILURE = 'test("rounds", () => { expect(0.1 + 0.2).toBe(0.3); });\n'
FAULT = {CART: ["sum + price", "sum + 2 * price"]}
HARMLESS = {CART: ["", "// Prices are in cents.\n"]}


def package(script, **dependencies):
    return json.dumps({"scripts": {"test": script}, "devDependencies": dependencies}, indent=2)


FRONT_ENDS = {
    "vitest": {
        "web/package.json": package(
            "vitest run --globals --reporter=junit --outputFile=junit.xml", vitest="3.2.4"
        ),
        CART: FUNCTIONS + "export { total, label };\n",
        CART_TEST: 'import { total, label } from "./cart.js";\n' + CART_TESTS,
    },
    "jest": {
        "web/package.json": package(
            "jest --runInBand --reporters=jest-junit", jest="29.7.0", **{"jest-junit": "16.0.0"}
        ),
        CART: FUNCTIONS + "module.exports = { total, label };\n",
        CART_TEST: 'const { total, label } = require("./cart.js");\n' + CART_TESTS,
    },
}
LEAVES_OUT_THE_CART = {
    "vitest": {"web/vitest.config.mjs": 'export default { test: { include: ["**/old*"] } };\n'},
    "jest": {"web/jest.config.js": 'module.exports = { testRegex: "old" };\n'},
}


@pytest.fixture(params=FRONT_ENDS)
def runner(request):
    return request.param


@pytest.fixture
def checked(tmp_path, runner):
    def check_change(*edits, back_end=BACK_END):
        base = {"proofmill.toml": SETTINGS, "web/src/old.test.js": OLD_FAILURE}
        repo = make_repo(tmp_path / "repo", base, back_end, FRONT_ENDS[runner])
        for files in edits:
            write(repo, files)
        return check(repo)

    return check_change


def codes(result):
    return [finding.code for finding in result.findings]


def test_a_broken_test_fails_the_project(checked):
    result = checked(FAULT)

    assert (result.outcome, codes(result)) == ("failed", [Code.TEST_BROKEN])
    assert statuses(result)["pytest"] == "passed"
    (finding,) = result.findings
    assert (finding.check, finding.file, finding.line) == ("web", CART_TEST, 4)
    assert "6" in finding.observed


def test_an_old_failure_does_not(checked):
    result = checked(HARMLESS)

    assert (result.outcome, statuses(result)["web"]) == ("passed", "passed"), result.findings
    assert (result.tests.passed, result.tests.already_failing) == (4, 1)


@pytest.mark.parametrize("runner", ["vitest"])
def test_an_old_failure_does_not_hide_a_new_unhandled_rejection(checked):
    result = checked({CART: ["return name", 'Promise.reject(new Error("lost")); return name']})

    assert (result.outcome, codes(result)) == ("failed", [Code.GATE_FAILED])


def test_a_test_edited_to_match_a_fault_is_unresolved(checked):
    result = checked(FAULT, {CART_TEST: ["toBe(3)", "toBe(6)"]})

    assert (result.outcome, codes(result)) == ("unresolved", [Code.TEST_WEAKENED])


def test_new_settings_do_not_hide_a_fault(checked, runner):
    result = checked(FAULT, LEAVES_OUT_THE_CART[runner])

    assert (result.outcome, codes(result)) == ("unresolved", [Code.TEST_WEAKENED])


def test_source_that_does_not_load_fails_a_project_without_python(checked):
    result = checked({CART: ["function total", "function function"]}, back_end={})

    assert result.outcome == "failed"
    assert statuses(result)["web"] == "failed"
    assert CART_TEST in result.findings[0].message


def test_the_front_ends_tests_alone_are_evidence(checked):
    result = checked(HARMLESS, {CART_TEST: ["", 'test("new", () => {});\n']}, back_end={})

    assert (result.outcome, result.tests.passed) == ("passed", 4), result.findings
