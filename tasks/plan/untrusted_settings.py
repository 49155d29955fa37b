"""Finds the settings with which an agent's or an author's plan could excuse a fault."""

from proofmill.tasks.plan.model import Plan


def forbidden_settings(plan: Plan) -> list[str]:
    """Return the keys of the plan's settings, other than `env` and `app`."""
    if plan.settings is None:
        return []
    return sorted(plan.settings.model_fields_set - {"env", "app"})


def forbidden_variables(plan: Plan) -> list[str]:
    """Return the names in the plan's `env` that could change how the project's own tests run."""
    if plan.settings is None:
        return []
    return [name for name in plan.settings.env if name.startswith(("PYTEST", "PYTHON"))]
