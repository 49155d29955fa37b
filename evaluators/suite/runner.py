from proofmill.evaluators.runners.pytest.runner import PytestRunner, plugin_source

run_pytest = PytestRunner.run
script = plugin_source
