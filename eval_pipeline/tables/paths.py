"""Paths that users' files name."""

from pathlib import Path, PureWindowsPath

from eval_pipeline.records.values import excerpt


def inside(folder: Path, relative: str) -> Path:
    """The resolved path of `relative` under `folder`, which need not exist. Either slash separates folders.

    Raises ValueError if it leads outside the folder, by `..`, an absolute path or a symbolic link.
    """
    shown = excerpt(relative)
    if PureWindowsPath(relative).anchor:
        raise ValueError(f'"{shown}" is an absolute path. Give a path inside {folder}, relative to it.')
    try:
        root = folder.resolve()
        path = (root / relative.replace("\\", "/")).resolve()
    except (OSError, RuntimeError, ValueError):
        raise ValueError(f'"{shown}" is not a usable path. Name a file inside {folder}.') from None
    if not path.is_relative_to(root):
        raise ValueError(f'"{shown}" leads outside {folder}. Copy the file into that folder.')
    return path
