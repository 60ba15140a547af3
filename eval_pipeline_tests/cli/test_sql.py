import pytest

TABLES = ("cases", "runs", "results", "grades", "failures", "annotations")


def counts(project):
    [row] = project.json("sql", "select " + ", ".join(f"(select count(*) from {t}) as {t}" for t in TABLES))
    return list(row.values())


def test_the_tables_hold_every_run_and_join(project):
    assert counts(project) == [10, 0, 0, 0, 0, 0]
    project.configure(modes={"too eager": {}})
    project.run()
    project.run(fresh=True, limit=3)
    project.cli("annotate", "2", "--run", "mine-1", "--mode", "too eager", "--note", "it's fine")
    assert counts(project)[:4] == [10, 2, 13, 13]
    query = """select text, output, check_name, g.reason, f.mode, a.note, pass_rate
        from failures f join results using (run, case_id, repeat) join grades g using (run, case_id, repeat)
        join cases using (case_id) join annotations a using (case_id, run) join runs using (run)
        where confirmed"""
    assert [list(row.values()) for row in project.json("sql", query)] == [
        ["message 2", "spam", "verdict", "got spam, expected ham", "too eager", "it's fine", 0.5]
    ]
    assert project.json("sql", "select count(*) n from results", "--run", "mine") == [{"n": 3}]
    assert len(project.json("sql", "show tables")) == 6
    assert project.json("sql", "pivot results on outcome using count(*) group by run", "--run", "mine-1") == [
        {"run": "mine-1", "failed": 5, "passed": 5}
    ]


def test_outputs_of_differing_shapes_can_be_queried_by_field(project):
    project.agent(
        """
        shapes = {"1": "I refuse", "2": {"v": "ham", "p": 1}, "3": {"v": 3, "p": 0.5, "tags": [{}, "a"]}}
        return shapes.get(text.split()[1], {})
        """
    )
    project.run()
    query = "select case_id, output.v, output.p from results where output.p > 0.1 order by 1"
    assert project.json("sql", query) == [
        {"case_id": "2", "v": "ham", "p": 1.0},
        {"case_id": "3", "v": "3", "p": 0.5},
    ]
    assert project.json("sql", "select case_id from results where output_text = 'I refuse'") == [
        {"case_id": "1"}
    ]


def test_any_value_becomes_json_and_no_column_is_lost(project):
    query = "select 1.5 a, 2::hugeint a, 'nan'::double n, date '2026-01-02' d, interval 90 second i, [0.5] l"
    assert [list(row.values()) for row in project.json("sql", query)] == [
        [1.5, 2, None, "2026-01-02", 90, [0.5]]
    ]


def test_the_terminal_says_when_it_cuts_and_out_has_it_all(project, tmp_path):
    assert "The first 500 of 600 rows" in project.cli("sql", "from range(600)").stdout
    project.cli("sql", "from range(600)", "--out", tmp_path / "all.jsonl")
    assert (tmp_path / "all.jsonl").read_text(encoding="utf-8").splitlines()[599] == '{"range": 599}'


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("select * from result", 'no table "result". Did you mean "results"?'),
        ("select outcme from results", "describe results"),
        ("selec 1", "syntax error"),
        ("select 'a'::int", "Conversion"),
        ("", "only reads"),
        ("create view v as select 1", "only reads"),
        ("delete from results", "only reads"),
        ("select * from read_csv('labels.csv')", "no access to files"),
        ("select * from 'labels.csv'", "no access to files"),
        ("copy cases to 'copy.csv'; select 1", "only reads"),
        ("set enable_external_access = true; select 1", "Cannot change"),
    ],
)
def test_a_bad_query_is_explained_and_touches_no_file(project, monkeypatch, query, words):
    monkeypatch.chdir(project.folder)
    result = project.cli("sql", query)
    assert result.exit_code == 2 and words in result.stderr
    assert not (project.folder / "copy.csv").exists()
