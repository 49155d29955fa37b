"""What a run's branch is called."""

BRANCH_FOLDER = "proofmill"


def branch_name(run: str) -> str:
    return f"{BRANCH_FOLDER}/{run}"
