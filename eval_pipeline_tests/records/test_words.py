from eval_pipeline.records.words import split_command


def test_quotes_group_words_and_a_windows_path_keeps_its_backslashes():
    assert split_command(r"run 'a b' c\ d", backslash_escapes=True) == ["run", "a b", "c d"]
    windows = split_command(r'"C:\My Tools\node.exe" src\a.js', backslash_escapes=False)
    assert windows == [r"C:\My Tools\node.exe", r"src\a.js"]
