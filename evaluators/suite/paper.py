from proofmill.evaluators.runners.pytest.targets import PytestTarget

__all__ = ["PytestTarget"]
