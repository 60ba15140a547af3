"""The example suites, which the wheel carries for `init`."""

from pathlib import Path

from eval_pipeline.records.files import write_together
from eval_pipeline.records.problems import BadInput, suggest
from eval_pipeline.suite.json_schema import with_schema
from eval_pipeline.suite.suite_file import FILE

DEFAULT_EXAMPLE = "scam_checker"
_LITTER = {"__pycache__", ".eval-pipeline", "annotations.jsonl"}


def examples() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    folder = package / "examples" if (package / "examples").is_dir() else package.parent / "data"
    return {path.parent.name: path.parent for path in sorted(folder.glob("*/suite.yaml"))}


def copy_example(name: str, target: Path) -> None:
    """Overwrites nothing."""
    known = examples()
    if name not in known:
        raise BadInput(f'There is no example "{name}". {suggest(name, known)}')
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise BadInput(f"{target} exists and is not an empty folder. Name a new one.")
    source = known[name]
    names = (path.relative_to(source) for path in source.rglob("*") if path.is_file())
    files = {str(name): source / name for name in names if _LITTER.isdisjoint(name.parts)}
    write_together(target, {**files, **with_schema((source / FILE).read_text(encoding="utf-8"))})
