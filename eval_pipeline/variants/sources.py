"""Where a function's source is, and what it imports from the user's own project, found without running it."""

import ast
import importlib.util
import os
import re
import sysconfig
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from eval_pipeline.records.problems import suggest
from eval_pipeline.variants.live_function import LiveFunction, written_source

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


def split_reference(folder: Path, reference: str) -> tuple[str, str]:
    """`agent.py:check` as an absolute path and a name; `package.module:check` as a module and a name."""
    where, _, name = reference.rpartition(":")
    if not where.endswith(".py"):
        return where, name
    path = (folder / where).resolve()
    if (package := _package_root(path)) != path.parent:
        # A file inside a package is imported as part of it, or its relative imports would fail.
        return ".".join(path.with_suffix("").relative_to(package).parts), name
    return str(path), name


def import_roots(folder: Path, references: Iterable[str], workdir: Path | None = None) -> list[Path]:
    """The folders from which the user's code imports, nearest first."""
    files = [
        (folder / where).resolve() for r in references if (where := r.rpartition(":")[0]).endswith(".py")
    ]
    roots = [root for file in files for root in (_package_root(file), file.parent)] + [
        workdir or folder,
        folder,
    ]
    marks = ("pyproject.toml", "setup.py", ".git")
    if project := next((p for p in (folder, *folder.parents) if any((p / m).exists() for m in marks)), None):
        roots += [project, project / "src"]
    return [root for root in dict.fromkeys([*roots, Path.cwd()]) if root.is_dir()]


def project_folders(folder: Path, roots: Sequence[Path]) -> list[Path]:
    """Where a file counts as the user's project's: under an import root, or beside the suite."""
    shared = {Path(folder.anchor), Path.home(), Path(tempfile.gettempdir())}
    return [
        root
        for root in dict.fromkeys([folder, folder.parent, *roots])
        if root == folder or root not in shared
    ]


def source_files(folder: Path, reference: str, workdir: Path | None = None) -> list[Path]:
    """The function's file, and every file of the user's own that it imports, directly or not."""
    roots = import_roots(folder, [reference], workdir)
    # Code that extends `sys.path` by hand nearly always reaches for a folder above its own.
    roots += [parent for parent in folder.parents[:2] if parent not in roots]
    where = split_reference(folder, reference)[0]
    found: set[Path] = set()
    if isinstance(reference, LiveFunction):
        waiting = list(_imported(ast.parse(reference.source), Path(where), roots))
    else:
        waiting = [Path(where)] if where.endswith(".py") else _module_files(where, roots)
    while waiting:
        path = waiting.pop()
        if path not in found and path.is_file():
            found.add(path)
            roots += _added_to_path(path)
            waiting += _imported(_parse(path), path, roots)
    return sorted(found)


def written_code(folder: Path, reference: str, workdir: Path | None = None) -> dict[str, bytes]:
    """The source behind a function that was given to `Suite`, in memory or saved. Empty for any other.

    Its own is under "", and the project's files under their names as modules, so that neither the name of
    its file nor the place of the suite's folder bears on a fingerprint.
    """
    if (source := written_source(folder, reference)) is None:
        return {}
    own = (folder / reference.rpartition(":")[0]).resolve()
    code = {"": source.encode(errors="backslashreplace")}
    for path in source_files(folder, reference, workdir):
        if path != own:
            name = path.relative_to(_package_root(path)).as_posix()
            # Two folders that are no packages may each hold a file of one name.
            code[name] = b"".join(sorted([code.get(name, b""), path.read_bytes().replace(b"\r\n", b"\n")]))
    return code


def function_problem(folder: Path, reference: str) -> str | None:
    """Why the function cannot be called, as far as reading its file shows."""
    where, _, name = reference.rpartition(":")
    if not where or not name:
        return f'"{reference}" does not name a function. Write it as agent.py:check or package.module:check.'
    if not where.endswith(".py") or isinstance(reference, LiveFunction):
        return None
    try:
        tree = ast.parse((folder / where).read_bytes())
    except OSError:
        return f"there is no file {where}. Paths are relative to the suite's folder."
    except SyntaxError as error:
        return f"{where}, line {error.lineno} is not valid Python: {error.msg}."
    if {name.split(".")[0], "*", "__getattr__"} & set(_names(tree)):
        return None
    functions = [n.name for n in tree.body if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)]
    return f'{where} has no function "{name}". {suggest(name, functions)}'


def parameters(folder: Path, reference: str, workdir: Path | None = None) -> ast.arguments | None:
    """The parameters of a plain, undecorated function; None for anything else."""
    where, name = split_reference(folder, reference)
    roots = import_roots(folder, [reference], workdir)
    files = [Path(where)] if where.endswith(".py") else _module_files(where, roots)
    if isinstance(reference, LiveFunction):
        statements = ast.parse(reference.source).body
    else:
        statements = _parse(files[-1]).body if files else []
    for node in reversed(statements):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == name:
            return None if node.decorator_list else node.args
    return None


def required_parameters(signature: ast.arguments) -> list[str]:
    positional = [p.arg for p in signature.args]
    by_name = zip(signature.kwonlyargs, signature.kw_defaults, strict=True)
    return positional[: len(positional) - len(signature.defaults)] + [p.arg for p, d in by_name if not d]


def _package_root(path: Path) -> Path:
    root = path.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root = root.parent
    return root


def _parse(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return ast.Module([], [])


def _names(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.split(".")[0]
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id


def _added_to_path(path: Path) -> list[Path]:
    """The folders near a file that it names, if it changes `sys.path`."""
    nodes = list(ast.walk(_parse(path)))
    if not any(isinstance(node, ast.Attribute) and ast.unparse(node) == "sys.path" for node in nodes):
        return []
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    names = sorted(text for text in texts if re.fullmatch(r"[\w./-]{1,100}", text))
    folders = list(path.parents[:3])
    for _ in range(2):
        candidates = [base / name for base in folders for name in names]
        folders += [folder.resolve() for folder in filter(os.path.isdir, candidates)]
    return list(dict.fromkeys(folders))


def _imported(tree: ast.Module, path: Path, roots: Sequence[Path]) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _module_files(alias.name, roots)
        elif isinstance(node, ast.ImportFrom):
            prefix = node.module.split(".") if node.module else []
            for alias in node.names:
                if node.level:
                    yield from _files_under(path.parents[node.level - 1], [*prefix, alias.name])
                else:
                    yield from _module_files(".".join([*prefix, alias.name]), roots)


def _module_files(module: str, roots: Sequence[Path]) -> list[Path]:
    parts = module.split(".")
    if parts[0] == "eval_pipeline" or not all(parts):
        return []
    for root in roots:
        if files := _files_under(root, parts):
            return files
    # An editable install is the user's own project too. Looking up a top-level name runs no code.
    try:
        spec = importlib.util.find_spec(parts[0])
    except (ImportError, ValueError):
        return []
    if not spec or not spec.has_location or not spec.origin:
        return []
    origin = Path(spec.origin)
    if origin.is_relative_to(_STANDARD_LIBRARY) or {"site-packages", "dist-packages"} & set(origin.parts):
        return []
    return _files_under(origin.parents[1 if origin.name == "__init__.py" else 0], parts)


def _files_under(root: Path, parts: Sequence[str]) -> list[Path]:
    files = []
    for part in parts:
        files += [file for file in (root / part / "__init__.py", root / f"{part}.py") if file.is_file()][:1]
        root = root / part
    return files
