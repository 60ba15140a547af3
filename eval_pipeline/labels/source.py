"""Where a suite's cases come from."""

from collections.abc import Sequence
from importlib import import_module

from eval_pipeline.labels.asset_snapshots import asset_snapshot_stamp, read_asset_snapshot
from eval_pipeline.labels.read import Labels, read_labels
from eval_pipeline.records.files import stamp
from eval_pipeline.suite.suite_file import SuiteFile


class CaseSource:
    """A labelled file. The other sources are `AssetSource` and `follow.days.FollowedFolder`."""

    labelled = True
    """Every run is of the same cases, so runs can be compared case by case, and a label can be fixed."""

    def for_run(self, file: SuiteFile, run: str | None) -> SuiteFile:
        """The settings for the run of that name, or for the latest."""
        return file

    def read(self, file: SuiteFile) -> Labels:
        return read_labels(file)

    def stamp(self, file: SuiteFile) -> tuple[int, ...]:
        """Cheap to get, and differs once the labels have changed."""
        return stamp(file.folder / file.settings.cases.file)

    def forget(self, file: SuiteFile, runs: Sequence[str]) -> None:
        """Drops what it keeps for the runs of these names, which were pruned."""

    def run_name(self, file: SuiteFile) -> str | None:
        """The one run that the cases of these settings belong to. None if they may be any run's."""
        return None


class AssetSource(CaseSource):
    """The user's own Dagster asset, as it was when the suite's `labels` was last materialized."""

    def read(self, file: SuiteFile) -> Labels:
        return read_asset_snapshot(file)

    def stamp(self, file: SuiteFile) -> tuple[int, ...]:
        return asset_snapshot_stamp(file)


def source_of(file: SuiteFile) -> CaseSource:
    if file.settings.cases.asset:
        return AssetSource()
    # By name, since `follow` is built on the pipeline, which is built on this.
    return (
        import_module("eval_pipeline.follow.days").FollowedFolder() if file.settings.follow else CaseSource()
    )
