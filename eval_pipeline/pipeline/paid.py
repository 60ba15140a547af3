"""What can cost money when a variant is run, as far as suite.yaml tells."""

from eval_pipeline.grading.check import CostlyCheck
from eval_pipeline.suite.suite_file import SuiteFile
from eval_pipeline.variants.turn_taking import TurnTakingVariant, user_of


def paid_parts(suite: SuiteFile, variant: str) -> list[str]:
    """Names each part, for a sentence. Empty only if nothing can cost money."""
    system = suite.settings.variants[variant]
    own = ", ".join(system.models()) or "whatever it calls"
    is_free = system.is_system_free if isinstance(system, TurnTakingVariant) else system.is_free
    parts = [] if is_free else [f"the variant {variant} ({own})"]
    if (user := user_of(system)) and not user.free:
        parts.append(f"the simulated user ({user.model or 'whatever it calls'})")
    return [*parts, *paid_graders(suite)]


def paid_graders(suite: SuiteFile) -> list[str]:
    """The judges and the triage model."""
    return [*paid_judges(suite).values(), *paid_triage(suite)]


def paid_judges(suite: SuiteFile) -> dict[str, str]:
    """By the name of the check."""
    checks = suite.settings.checks
    judges = {name: check.models() for name, check in checks.items() if isinstance(check, CostlyCheck)}
    return {name: f"the judge {name} ({', '.join(models)})" for name, models in judges.items() if models}


def paid_triage(suite: SuiteFile) -> list[str]:
    return [f"the triage model ({triage.model})"] if (triage := suite.settings.triage) else []
