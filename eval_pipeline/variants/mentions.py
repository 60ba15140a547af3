"""The files and words that a system's source mentions.

Python shows which files it opens, but a native library or another program does not. To open a file, though,
code has to name it, its folder or its ending. So what is named counts as read, and the rest does not.
"""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from eval_pipeline.records.files import names_in_folder
from eval_pipeline.records.values import texts_in
from eval_pipeline.runtime.dependencies import NOT_THE_USERS, UsersFiles
from eval_pipeline.variants.addresses import addresses_in
from eval_pipeline.variants.file_hashes import is_code, is_env_file, is_ignored, name_from
from eval_pipeline.variants.live_function import LiveFunction
from eval_pipeline.variants.sources import import_roots, project_folders, source_files
from eval_pipeline.variants.variant import Variant

_MANIFESTS = (
    *(
        "package.json",
        "package-lock.json",
        "pnpm-lock.yaml",
        "yarn.lock",
        "bun.lock",
        "tsconfig.json",
        "deno.json",
    ),
    *(
        "go.mod",
        "go.sum",
        "Cargo.toml",
        "Cargo.lock",
        "Gemfile.lock",
        "composer.lock",
        "pom.xml",
        "build.gradle",
    ),
    *("uv.lock", "poetry.lock", "requirements.txt", "node_modules/.package-lock.json"),
)
# These languages import whole packages, and name no file.
_IMPORTED_UNNAMED = {".go", ".rs", ".java", ".kt", ".scala", ".cs", ".swift", ".ex", ".dart"}
_SETTINGS_FILES = {".yaml", ".yml", ".toml", ".ini", ".cfg", ".json"}
_EXAMPLES = {".example", ".sample", ".template", ".dist"}
_LONGEST_SOURCE = 500_000

_COMMENT = re.compile(r"(?m)^\s*(#|//|/?\*).*")
_WORD = re.compile(r"[A-Za-z_]\w*")
_NAME = re.compile(r"[\w.@/-]+")
# Keys are often words such as "data", which would name a folder.
_KEY = re.compile(r"""(?<=[\w\])])\[["']\w+["']\]|\.get\(["']\w+["']|["']\w+["']\s*:""")
_QUOTED = re.compile(r"""(?=["'`]([\w.@/ -]{1,200})["'`])""")
_FILE_NAME = re.compile(r"[\w-][\w/.-]*\.[a-z]{2,7}")
_PATTERN = re.compile(r"""["'`](\*\.\w{1,10})["'`]""")
_ENDING = re.compile(r"""[*}"'`](\.\w{1,10})["'`]""")


@dataclass
class Mentions:
    files: set[Path] = field(default_factory=set)
    """Files, and the folders whose listing counts."""
    looked_for: set[Path] = field(default_factory=set)
    """Names and patterns such as `*.md`, of which it counts whether anything has that name."""
    words: set[str] = field(default_factory=set)
    addresses: set[str] = field(default_factory=set)
    """The addresses that its code, settings and `.env` files spell out."""
    imports: set[str] = field(default_factory=set)
    """What the functions that exist only in this process import. It is loaded before any call is watched."""


def mentions_of(variant: Variant, folder: Path) -> Mentions:
    """Follows the names in the variant's files and settings, through all the source that they lead to."""
    if not (variant.functions() or variant.program()):
        return Mentions()
    search = _MentionSearch(variant, folder)
    for text in texts_in(variant.model_dump(include={"args", "command", "env"})):
        search.scan(f'"{text}"', search.workdir)
        search.found.addresses |= addresses_in(text)
    live = [function.source for function in variant.functions() if isinstance(function, LiveFunction)]
    for source in live:
        search.scan(source, folder)
    search.add(own := variant.files(folder))
    search.add(
        file
        for base in search.bases
        for file in base.glob(".env*")
        if file.is_file() and file.suffix not in _EXAMPLES
    )
    if any("dotenv" in word for word in search.found.words):
        # It looks for the file without opening it, so one that is written later would go unnoticed.
        search.found.looked_for.update(base / ".env" for base in search.bases)
    if variant.program():
        search.add_program(variant.program())
    for text in [*live, *map(_text, own)] if live else ():
        search.found.imports.update(re.findall(r"(?m)^\s*(?:import|from) (\w+)", text))
    return search.found


class _MentionSearch:
    def __init__(self, variant: Variant, folder: Path) -> None:
        self.found = Mentions()
        self.workdir = (folder / getattr(variant, "workdir", ".")).resolve()
        roots = import_roots(folder, variant.functions(), self.workdir)
        self.bases = list(
            dict.fromkeys([self.workdir, *(root for root in roots if root != Path.cwd()), folder])
        )
        self._folder, self._ignored = folder, variant.ignore
        self._users = UsersFiles([str(root) for root in project_folders(folder, roots)])
        self._listing = cache(names_in_folder)

    def add_program(self, words: list[str]) -> None:
        """Adds what a program uses without naming it: its libraries, its packages and a `.env` to come."""
        above = [
            self.workdir,
            *(p for p in self.workdir.parents if self._users.include(f"{p}/_", anywhere=False)),
        ]
        self.found.files |= {
            self.workdir / ".env",
            *(self.workdir / words[0]).parent.parent.glob("lib/*/site-packages"),
        }
        self.found.files |= {path for base in above for name in _MANIFESTS if (path := base / name).is_file()}
        self.add(path for path in self._walk(self.workdir) if path.suffix in _IMPORTED_UNNAMED)
        if "-m" in words[:-1]:
            self.add(source_files(self._folder, f"{words[words.index('-m') + 1]}.__main__:_", self.workdir))
        if not any(map(is_code, self.found.files)):
            # As with `npm start`, whose script is named in one of these.
            for name in ("package.json", "deno.json", "Makefile"):
                self.scan(_text(self.workdir / name), self.workdir)

    def add(self, paths: Iterable[Path]) -> None:
        waiting = list(paths)
        while waiting:
            if (path := waiting.pop()) in self.found.files or not self._counts(path):
                continue
            self.found.files.add(path)
            if path.is_dir():
                waiting += self._walk(path)
            elif (
                is_code(path)
                or is_env_file(path)
                or (path.suffix in _SETTINGS_FILES and path.name not in _MANIFESTS)
            ):
                text = _text(path)
                waiting += self._named_in(text, path.parent, is_code(path))
                if path.suffix != ".json":
                    self.found.addresses |= addresses_in(_COMMENT.sub("", text))
                if path.suffix == ".py":
                    waiting += source_files(self._folder, f"{path}:_", self.workdir)

    def scan(self, text: str, place: Path) -> None:
        self.add(self._named_in(text, place, is_source=True))

    def _named_in(self, text: str, place: Path, is_source: bool) -> Iterator[Path]:
        text = _COMMENT.sub("", text)
        self.found.words.update(_WORD.findall(text))
        quoted = set(_QUOTED.findall(_KEY.sub("", text))) if is_source else set()
        paths = {name for name in _NAME.findall(text) if "." in name or "/" in name}
        names, endings = quoted | paths, tuple(_ENDING.findall(text))
        # Code may look whether a file is there, or list all of an ending, with no sign of that.
        looked_for = [name for name in quoted if _FILE_NAME.fullmatch(name)]
        looked_for += _PATTERN.findall(text) if is_source else []
        self.found.looked_for.update(self.workdir / name for name in looked_for)
        absolute = (Path(name) for name in names if name.startswith("/") and name.count("/") > 1)
        yield from (path for path in absolute if path.name in self._listing(path.parent))
        for base in dict.fromkeys([place, place.parent, *self.bases]):
            listed = self._listing(base)
            yield from (
                base / name for name in listed if base in (place, self.workdir) and name.endswith(endings)
            )
            for name in (name.lstrip("/") for name in names):
                if name.partition("/")[0] in listed or name.startswith(("./", "../")):
                    yield from self._files_meant(Path(os.path.normpath(base / name)), base == place)

    def _files_meant(self, path: Path, may_be_module: bool) -> Iterator[Path]:
        """JavaScript and others import a file without its ending, or with that of its compiled form."""
        for name in self._listing(path.parent):
            stem = Path(name).stem
            if name == path.name or (
                may_be_module and is_code(Path(name)) and stem in (path.name, path.stem)
            ):
                yield path.parent / name

    def _walk(self, top: Path) -> Iterator[Path]:
        for parent, folders, files in os.walk(top):
            folders[:] = [name for name in folders if name[0] != "." and self._counts(Path(parent, name))]
            yield from (Path(parent, name) for name in (*folders, *files) if name[0] != ".")

    def _counts(self, path: Path) -> bool:
        """A folder that holds the suite holds labels and reports too, so naming it says nothing."""
        is_kept_out = (
            is_ignored(name_from(self._folder, path), self._ignored) or path == self._folder / "suite.yaml"
        )
        is_environment = NOT_THE_USERS.fullmatch(path.name) or (path / "pyvenv.cfg").exists()
        return self._users.include(str(path)) and not (
            is_kept_out or is_environment or self._folder.is_relative_to(path)
        )


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace") if path.stat().st_size <= _LONGEST_SOURCE else ""
    except OSError:
        return ""
