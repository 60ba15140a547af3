"""What Dagster calls a suite's and a variant's parts."""

from dataclasses import dataclass

import dagster as dg

from eval_pipeline.suite.suite_file import SuiteFile, slug


@dataclass(frozen=True)
class Names:
    suite: SuiteFile
    variant: str

    @property
    def prefix(self) -> str:
        return slug(self.suite.name)

    @property
    def group(self) -> str:
        """Also the job's name. Only the first variant shares the suite's, so no click pays for another."""
        first = self.variant == next(iter(self.suite.settings.variants))
        return self.prefix if first else f"{self.prefix}__{slug(self.variant)}"

    @property
    def labels(self) -> dg.AssetKey:
        return dg.AssetKey([self.prefix, "labels"])

    @property
    def session(self) -> str:
        return f"eval_pipeline_{self.prefix}_session"

    @property
    def files(self) -> str:
        return f"eval_pipeline_{self.prefix}_files"

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([self.prefix, slug(self.variant), asset])

    def op(self, asset: str) -> str:
        return "__".join(self.key(asset).path)
