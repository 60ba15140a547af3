from dataclasses import asdict, dataclass

import pytest

from eval_pipeline.defs.record_files import read_records, write_records


@dataclass
class Record:
    text: str
    count: int
    share: float
    passed: bool
    anything: object


@pytest.mark.parametrize("folder", ["plain", "it's [a] *folder?", "count=7"])
@pytest.mark.parametrize("size", [0, 2])
def test_records_come_back_as_they_were(tmp_path, folder, size):
    records = [
        Record("2026-01-01", 1, 1, True, {"a": [None]}),
        Record("\0'\n" + "é" * 2**20, 2**40, 0.1, False, "7"),
    ]
    write_records(path := tmp_path / folder / "run.parquet", records[:size])
    assert read_records(path) == [asdict(record) for record in records[:size]]
