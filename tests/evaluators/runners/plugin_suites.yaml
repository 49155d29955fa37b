# Suites that must end the same with and without proofmill. Model-written.
# `args` is the project's own command. `gates` is what fails the run as a whole. Each suite also gets
# calc.py and, unless `passes` is set, tests that pass, fail and are skipped.
cov:
  args: --cov=calc --cov-branch --cov-report=term --cov-report=xml --cov-fail-under=95
  gates: [coverage]
  files:
    test_it.py: |
      import sys
      import pytest

      @pytest.mark.no_cover
      def test_marked():
          assert sys.gettrace() is None

      def test_by_fixture(no_cover):
          assert sys.gettrace() is None

      def test_cov_fixture(cov):
          assert cov.get_option("run:branch")

      def test_traced():
          assert sys.gettrace() is not None
cov-floor-in-settings:
  args: --cov
  passes: true
  gates: [coverage]
  files:
    .coveragerc: "[report]\nfail_under = 99\n"
    test_it.py: "import calc\ndef test_it():\n    assert calc.double(1) == 2\n"
cov-all-files-and-a-subprocess:
  args: --cov --cov-fail-under=100
  passes: true
  covers_all: true
  files:
    .coveragerc: "[run]\npatch = subprocess\n"
    test_it.py: |
      import subprocess, sys
      import calc

      def test_here():
          assert calc.double(1) == 2

      def test_there():
          subprocess.run([sys.executable, "-c", "import calc; calc.halve(2)"], check=True)
cov-with-xdist:
  args: -n 2 --cov=calc --cov-fail-under=100
  passes: true
  covers_all: true
  files:
    test_it.py: |
      import calc
      def test_double(): assert calc.double(1) == 2
      def test_halve(): assert calc.halve(2) == 1
xdist:
  args: -n 2 --dist loadgroup
  files:
    test_it.py: |
      import pytest

      @pytest.mark.xdist_group("one")
      @pytest.mark.parametrize("n", [1, 2])
      def test_grouped(n, worker_id):
          assert worker_id.startswith("gw")

      def test_items(request):
          assert len(request.session.items) == 7
asyncio:
  args: -o asyncio_mode=strict -o asyncio_default_fixture_loop_scope=function -W error
  files:
    test_it.py: |
      import asyncio
      import pytest, pytest_asyncio

      pytestmark = pytest.mark.asyncio(loop_scope="module")

      @pytest_asyncio.fixture(scope="module", loop_scope="module")
      async def loop():
          yield asyncio.get_running_loop()

      async def test_one_loop(loop):
          assert loop is asyncio.get_running_loop()

      async def test_fails():
          await asyncio.sleep(0)
          assert 1 == 2

      async def test_skips():
          pytest.skip("not here")

      async def test_same_loop(loop):
          assert loop is asyncio.get_running_loop()
anyio:
  files:
    test_it.py: |
      import anyio, pytest

      pytestmark = pytest.mark.anyio

      @pytest.fixture
      def anyio_backend():
          return "asyncio"

      @pytest.fixture
      async def group():
          async with anyio.create_task_group() as tasks:
              yield tasks

      async def test_group(group):
          group.start_soon(anyio.sleep, 0)

      async def test_fails():
          assert await anyio.to_thread.run_sync(len, "ab") == 3
django:
  args: --ds=site_settings
  files:
    site_settings.py: |
      SECRET_KEY = "x"
      INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth"]
      DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
    test_it.py: |
      import pytest
      from django.contrib.auth.models import Group
      from django.test import TestCase

      pytestmark = pytest.mark.filterwarnings("error")

      @pytest.mark.django_db(transaction=True)
      def test_marked(settings):
          assert Group.objects.create(name="a").pk

      def test_blocked():
          Group.objects.count()

      class GroupTest(TestCase):
          @classmethod
          def setUpTestData(cls):
              Group.objects.create(name="b")

          def test_count(self):
              self.assertEqual(Group.objects.count(), 1)

          async def test_async(self):
              self.assertEqual(await Group.objects.acount(), 1)

          def test_fails(self):
              self.assertEqual(Group.objects.count(), 2)
mock:
  covers_all: true
  files:
    test_it.py: |
      import calc

      def test_spy(mocker):
          spy = mocker.spy(calc, "double")
          calc.double(2)
          spy.assert_called_once_with(2)

      def test_fails(mocker):
          mocker.stub("stub").assert_called_once()

      def test_patches_the_basics(mocker):
          for name in ("os.write", "os.getpid", "os.stat", "json.dumps", "os._exit", "hmac.digest"):
              mocker.patch(name)
          assert calc.halve(2) == 1
          mocker.stopall()
timeout:
  args: --timeout=30
  files:
    test_it.py: |
      import time
      import pytest

      @pytest.mark.timeout(0.2)
      def test_too_slow():
          time.sleep(5)

      @pytest.mark.timeout(20, method="thread", func_only=True)
      def test_in_time():
          time.sleep(0.01)
randomly:
  args: -p randomly -p no:cacheprovider --strict-config --randomly-seed=1234
  files:
    test_it.py: |
      import random

      def test_seed(pytestconfig):
          assert pytestconfig.getoption("randomly_seed") == 1234

      def test_message_shows_order_and_chance(request):
          raise ValueError([item.name for item in request.session.items], random.random())
rerunfailures:
  args: --reruns 2
  files:
    test_it.py: |
      import itertools
      import pytest

      calls, setups, teardowns = itertools.count(), itertools.count(), itertools.count()

      @pytest.fixture
      def slow_start():
          assert next(setups)

      @pytest.fixture
      def slow_end():
          yield
          assert next(teardowns)

      @pytest.fixture
      def broken():
          raise OSError("no disk")

      def test_second_call():
          assert next(calls)

      def test_second_setup(slow_start): pass
      def test_second_teardown(slow_end): pass
      def test_never(broken): pass
rerunfailures-fail-on-flaky:
  args: --reruns 1 --fail-on-flaky
  passes: true
  gates: [session]
  files:
    test_it.py: "calls = []\ndef test_it():\n    calls.append(1)\n    assert len(calls) == 2\n"
forked:
  # pytest-forked 1.7 cannot pass on the reports of pytest 9.2.
  requirements: &before-9 [pytest<9, pytest-subtests, pytest-forked]
  args: --forked
  covers_all: true
  files:
    test_it.py: |
      import os
      import calc

      STATE = []

      def test_changes_state():
          STATE.append(calc.halve(2))

      def test_sees_none():
          assert not STATE

      def test_dies():
          os._exit(3)
syrupy:
  files: &snapshots
    test_it.py: |
      def test_same(snapshot): assert snapshot == 1
      def test_differs(snapshot): assert snapshot == 3
    __snapshots__/test_it.ambr: |
      # serializer version: 1
      # name: test_differs
        2
      # ---
      # name: test_same
        1
      # ---
syrupy-unused:
  passes: true
  gates: [snapshots]
  files:
    <<: *snapshots
    test_it.py: "def test_same(snapshot): assert snapshot == 1\n"
hypothesis:
  files:
    test_it.py: |
      from hypothesis import Phase, given, settings, strategies as st
      from hypothesis.stateful import RuleBasedStateMachine, rule
      import calc

      few = settings(max_examples=20, derandomize=True, deadline=None, phases=[Phase.generate, Phase.shrink])

      @few
      @given(st.integers())
      def test_holds(n):
          assert calc.double(n) == n + n

      @few
      @given(st.integers())
      def test_shrinks(n):
          assert n < 5

      class Counter(RuleBasedStateMachine):
          @rule()
          def step(self):
              assert calc.double(0) == 0

      TestCounter = Counter.TestCase
      TestCounter.settings = settings(few, stateful_step_count=3)
sybil:
  args: -p no:doctest
  files:
    conftest.py: |
      from sybil import Sybil
      from sybil.parsers.rest import DocTestParser, PythonCodeBlockParser

      pytest_collect_file = Sybil([DocTestParser(), PythonCodeBlockParser()], patterns=["*.rst"]).pytest()
    guide.rst: |
      .. code-block:: python

          from calc import double

      >>> double(2)
      4
      >>> double(3)
      7
      >>> double(4)
      8
subtests:
  files: &subtests
    test_it.py: |
      import unittest
      import pytest

      def test_one_part_fails(subtests):
          for n in range(3):
              with subtests.test("part", n=n):
                  assert n != 1

      def test_one_part_is_skipped(subtests):
          with subtests.test("first"):
              pytest.skip("not here")
          with subtests.test("second"):
              assert len("ab") == 2

      class PartsTest(unittest.TestCase):
          def test_fails(self):
              for n in range(3):
                  with self.subTest(n=n):
                      self.assertNotEqual(n, 1)

          def test_passes(self):
              with self.subTest(n=0):
                  self.assertTrue(1)
subtests-plugin:
  requirements: *before-9
  files: *subtests
strict-options: &strict
  args: -p no:asyncio -x --lf -W error --strict-markers --import-mode=importlib --doctest-modules --junitxml=out.xml
  passes: true
  covers_all: true
  files:
    pytest.ini: "[pytest]\nfilterwarnings = error\n"
    conftest.py: |
      import pytest

      pytest_plugins = ["pytester"]
      failures = []

      @pytest.hookimpl(hookwrapper=True)
      def pytest_runtest_makereport():
          if (yield).get_result().failed:
              print("SCREENSHOT")
              failures.append(1)

      def pytest_sessionfinish(session):
          if failures:
              session.exitstatus = 1
    shapes.py: |
      """
      >>> import calc; calc.double(2)
      4
      """
    test_it.py: |
      import os, sys
      import calc

      def test_process(pytestconfig):
          assert sys.gettrace() is None and sys.getprofile() is None
          assert "pytest" in sys.argv[0] and "--rootdir" not in sys.argv
          assert str(pytestconfig.rootdir) == os.getcwd() and os.getcwd() in sys.path
          assert not [name for name in sys.modules if name.startswith("_watch")]
          assert calc.halve(2) == 1

      def test_cache(cache):
          cache.set("a/b", 1)
          assert cache.get("a/b", 0) == 1

      def test_no_descriptor_appears():
          before = os.listdir("/proc/self/fd")
          calc.double(1)
          assert os.listdir("/proc/self/fd") == before

      def test_pytester(pytester):
          pytester.makepyfile(test_inner="def test_inner(): assert 0")
          quiet = ["-pno:asyncio", "-pno:django", "-pno:syrupy", "-pno:randomly"]
          pytester.runpytest_inprocess(*quiet).assert_outcomes(failed=1)
pytest-8: {<<: *strict, requirements: [pytest==8.0.2]}
pytest-7: {<<: *strict, requirements: [pytest==7.0.1], python: "3.9"}
pytest-6: {<<: *strict, requirements: [pytest==6.2.5], python: "3.9"}
forked-on-pytest-6:
  requirements: [pytest==6.2.5, pytest-forked==1.4.0, pytest-cov==2.12.1, pytest-rerunfailures==12.0]
  python: "3.9"
  args: --cov=calc --cov-fail-under=99 --reruns 1
  gates: [coverage]
  files:
    test_a.py: "import pytest\n@pytest.mark.forked\ndef test_fails(): assert 1 == 2\ndef test_b(): pass\n"
hook-fails-the-session:
  gates: [session]
  files:
    conftest.py: "def pytest_sessionfinish(session):\n    session.exitstatus = 1\n"
hook-raises-at-the-end:
  passes: true
  gates: [session]
  files:
    conftest.py: "def pytest_unconfigure():\n    raise SystemExit('a socket is still open')\n"
    test_it.py: "def test_it(): pass\n"
too-many-warnings:
  args: --max-warnings=0
  passes: true
  gates: [warnings]
  files:
    test_it.py: "import warnings\ndef test_it(): warnings.warn('old')\n"
