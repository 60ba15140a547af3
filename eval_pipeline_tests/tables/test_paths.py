import pytest

from eval_pipeline.tables.documents import inside


@pytest.mark.parametrize("relative", ["docs/a.txt", "docs\\a.txt", "x/../docs/a.txt"])
def test_a_path_inside_is_resolved(tmp_path, relative):
    assert inside(tmp_path, relative) == tmp_path.resolve() / "docs" / "a.txt"


@pytest.mark.parametrize("relative", ["../a", "..\\a", "/a", "C:\\a", "link/a", "../suite2/a", "a\0"])
def test_no_path_leads_outside(tmp_path, relative):
    suite = tmp_path / "suite"
    suite.mkdir()
    (suite / "link").symlink_to(tmp_path)
    with pytest.raises(ValueError, match=r"leads outside|absolute path|not a usable path"):
        inside(suite, relative)
