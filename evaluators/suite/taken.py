from proofmill.evaluators.runners.pytest.runner import PytestRunner

job_for = PytestRunner
