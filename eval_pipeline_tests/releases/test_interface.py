import json
from pathlib import Path

from eval_pipeline_tests.releases.interface import interface


def test_every_name_of_each_release_is_still_there(project):
    now = interface(project.folder)
    releases = {path.stem: json.loads(path.read_bytes()) for path in Path(__file__).parent.glob("*.json")}
    gone = {
        (release, kind): missing
        for release, then in releases.items()
        for kind, names in then.items()
        if (missing := set(names) - set(now[kind]))
    }
    assert releases and gone == {}
