from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from eval_pipeline.records.problems import BadInput
from eval_pipeline.tables import limits
from eval_pipeline.tables.read import read_table


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(BadInput, match="the file is 1,025 MiB, and the limit is 1,024 MiB"):
        read_table(tmp_path / "a.csv")


def test_a_zip_is_judged_by_its_unpacked_size(tmp_path, monkeypatch):
    with ZipFile(tmp_path / "a.xlsx", "w", ZIP_DEFLATED) as archive:
        archive.writestr("zeros", bytes(2 * limits.MIB))
    with limits.checked_zip(tmp_path / "a.xlsx") as archive:
        assert archive.namelist() == ["zeros"]
    monkeypatch.setattr(limits, "UNPACKED_BYTES", limits.MIB)
    with pytest.raises(BadInput, match="unpacks to 2 MiB"):
        read_table(tmp_path / "a.xlsx")


def test_a_folder_is_not_a_file(tmp_path):
    with pytest.raises(BadInput, match="this is a folder"):
        read_table(tmp_path)
