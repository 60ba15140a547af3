"""Where a suite's cases come from."""

from collections.abc import Iterator, Sequence

from eval_pipeline.labels.asset_snapshots import asset_snapshot_stamp, read_asset_snapshot
from eval_pipeline.labels.read import Labels, natural_order, read_labels
from eval_pipeline.records.case import Case
from eval_pipeline.records.files import stamp
from eval_pipeline.records.problems import BadInput, Problem, suggest
from eval_pipeline.store.followed_traces import open_intake
from eval_pipeline.suite.follow import COLUMNS, VARIANT
from eval_pipeline.suite.suite_file import SuiteFile
from eval_pipeline.variants.followed import FollowedVariant


class CaseSource:
    """A labelled file. The other sources are `AssetSource` and `FollowedFolder`."""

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


class FollowedFolder(CaseSource):
    """Each day's traces are the cases of one run, which is named by the date."""

    labelled = False

    def for_run(self, file: SuiteFile, run: str | None) -> SuiteFile:
        with open_intake(file.name) as intake:
            days = intake.days()
        if run is not None and run not in days:
            raise BadInput(f'{file.name} has no traces of the day "{run}". {suggest(run, reversed(days))}')
        variant = FollowedVariant(suite=file.name, day=run or max(days, default=None))
        return file.with_settings(variants={VARIANT: variant})

    def read(self, file: SuiteFile) -> Labels:
        """Reads the traces that were taken in as cases. There may be none yet."""
        with open_intake(file.name) as intake:
            cases = [
                Case(case_id, {"id": case_id, **cells}, {"input": cells["input"]}, revision)
                for case_id, revision, cells in intake.cases(self.run_name(file))
            ]
        return Labels(
            sorted(cases, key=lambda case: natural_order(case.id)), COLUMNS, [], list(_follow_problems(file))
        )

    def forget(self, file: SuiteFile, runs: Sequence[str]) -> None:
        if runs:
            with open_intake(file.name) as intake:
                intake.prune(runs)

    def run_name(self, file: SuiteFile) -> str:
        return getattr(file.settings.variants[VARIANT], "day", None) or ""


def _follow_problems(file: SuiteFile) -> Iterator[Problem]:
    follow = file.settings.follow
    assert follow
    if not (file.folder / follow.folder).is_dir():
        yield file.problem(
            f"there is no folder {follow.folder}. Paths are relative to the suite.", "follow", "folder"
        )
    for path in file.lines:
        labelled = len(path) == 2 and path[0] == "cases" and path[1] != "slices"
        if labelled or path in (("variants",), ("schedule",), ("run", "repeats")):
            message = "`follow` supplies the cases and their results. Delete this key, or `follow`."
            yield file.problem(message, *path)


def source_of(file: SuiteFile) -> CaseSource:
    if file.settings.cases.asset:
        return AssetSource()
    return FollowedFolder() if file.settings.follow else CaseSource()
