"""What `compare --prefer` takes, and carrying it out."""

from dataclasses import dataclass, fields

from eval_pipeline.comparison.preference.choices import PreferenceRequest
from eval_pipeline.comparison.preference.counting import preference_of
from eval_pipeline.comparison.preference.judge import PreferenceJudge
from eval_pipeline.comparison.preference.stored import with_preferences
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.reporting import spent_by_purpose
from eval_pipeline.pipeline.spending import Listener, SpendingLimits
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import amount
from eval_pipeline.report.comparison import Comparison
from eval_pipeline.report.cost import Cost
from eval_pipeline.report.preference import Preference, PreferenceBill
from eval_pipeline.store.full_disk import stopping_at_a_full_disk


@dataclass(frozen=True)
class PreferOptions:
    prefer: str | None = None
    """The rubric."""
    model: str | None = None
    provider: str | None = None
    base_url: str | None = None
    max_cost: float | None = None
    dry_run: bool = False

    def __post_init__(self) -> None:
        given = [f.name.replace("_", "-") for f in fields(self) if getattr(self, f.name) is not f.default]
        if given and self.prefer is None:
            raise BadInput(f'--{given[0]} is for a preference. Add --prefer "RUBRIC", or leave it out.')
        if self.max_cost is not None and amount(self.max_cost, float) != self.max_cost:
            raise BadInput("--max-cost must be a number of dollars from 0 up.")

    def added_to(self, comparison: Comparison, a: Analysis, b: Analysis, listener: Listener) -> Comparison:
        """Returns the comparison with the preference that is asked for, if any, and the stored ones."""
        asked = None if self.prefer is None else self._preference(a, b, listener)
        return with_preferences(comparison, a, b, asked)

    def _preference(self, a: Analysis, b: Analysis, listener: Listener) -> Preference:
        """Buys the choices that the store lacks, unless it is a dry run, and counts them all."""
        judge = PreferenceJudge.of(b.settings, self.prefer or "", self.model, self.provider, self.base_url)
        request = PreferenceRequest(a.view, b.view, judge)
        limits = SpendingLimits.of(b.suite, self.max_cost, None, listener)
        earlier = {lease.id for lease in request.leases()}
        with stopping_at_a_full_disk():
            stopped = None if self.dry_run else request.buy(limits)
        choices, leases = request.stored(), request.leases()
        bill = PreferenceBill(
            cost=Cost(spent_by_purpose(leases), 0, limits.cap.usd),
            new_calls=sum(lease.spent.calls for lease in leases if lease.id not in earlier),
            to_buy=request.cost_of(choices.lacking),
            dry_run=self.dry_run,
            stopped=stopped,
        )
        return preference_of(request, choices, b.decisions.active, bill)
