"""What a system depends on besides its files: variables, libraries, services and a notebook's objects."""

import logging
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from eval_pipeline.records.files import names_in_folder
from eval_pipeline.records.values import digest
from eval_pipeline.runtime.dependencies import library_of
from eval_pipeline.runtime.secrets import lasting_value
from eval_pipeline.variants.addresses import ADDRESS_VARIABLE, PROVIDER, addresses_in

States = dict[str, str | None]
"""By a name such as `the variable MODEL`, a hash or a version. Empty for what is absent, and None for what
cannot be compared: a service, or what the system changes by itself."""

_VARIABLE, _LIBRARY, _VALUE = "the variable ", "the library ", "the value "
_SERVICE = "the service "
_NOTED = _VARIABLE
"""Every run notes this nameless variable. One with no states at all is from before any were noted."""

_OF_THE_SESSION = re.compile(r"_|PATH|(OLD)?PWD|HOME|TMPDIR|SHLVL|(EVAL_PIPELINE|DAGSTER|PYTEST)_\w+")
# Libraries read these to find out where they run. They count only if the user's own source names them.
_OF_THE_MACHINE = re.compile(
    r"(?i:\w+_proxy)|\w*(TERM|COLOR|TTY|SHELL|DISPLAY|EDITOR|PAGER|BROWSER|JUPYTER|TELEMETRY|_NUM_THREADS)\w*"
    r"|(PYTHON|LC_|XDG_|SSH_|SSL|GITHUB_|RUNNER_|CI_|VSCODE_|CONDA|VIRTUAL_ENV|JPY_|IPY|MPL|LD_|KUBERNETES_|UV_)\w*"
    r"|\w*(CA_BUNDLE|CA_CERTS|_LOG|LOG_?LEVEL)|CI|LANG|LANGUAGE|USER|USERNAME|LOGNAME|HOSTNAME|COLUMNS|LINES|TE?MP|NETRC"
    r"|CLAUDECODE|(CLAUDE_CODE|CURSOR|CODEX)_\w+"
)
_NATIVE_CLIENTS = {"psycopg", "psycopg2", "MySQLdb", "pyodbc", "pymssql", "cx_Oracle", "pycurl", "pymilvus"}
"""The libraries that reach a service with no sign of it in Python."""
_DISTRIBUTION = re.compile(r"([^-]+)-([^-]+).*\.(?:dist|egg)-info")
_DEEPEST_VALUE = 3


class Surroundings:
    """Their state today, and what one start of a run has been seen to use of them."""

    def __init__(
        self,
        environment: Mapping[str, str],
        variables: Iterable[str],
        words: Collection[str],
        modules: Iterable[Path],
        addresses: Iterable[str],
    ) -> None:
        """`variables` are those that the settings read. `words` and `addresses` are those in the system's
        source. `modules` are the files that a function of this process uses."""
        self.new: States = {}
        """What waits to be stored."""
        self._environment, self._variables, self._words = dict(environment), list(variables), words
        self._modules, self._known = {path.resolve() for path in modules}, States()
        self._addresses = set(addresses)
        self._installed, self._top_names = cache(_installed), cache(_top_names)

    def begin(self, known: States, imports: Iterable[str]) -> None:
        """Notes all that can be told before any call. `known` is what the run has noted already."""
        self._known = dict(known)
        self._note([_NOTED, *self._named_variables(), *self._values])
        loaded = (
            getattr(sys.modules.get(name), "__file__", None) for name in imports if name != "eval_pipeline"
        )
        self.note_used((), filter(None, map(library_of, loaded)))

    def note_used(self, variables: Iterable[str], libraries: Iterable[Sequence[str]]) -> None:
        """Takes a worker's report. A library is its folder of packages, and the name that was imported."""
        self._note(_VARIABLE + name for name in variables if _bears_on_answers(name))
        for site, module in libraries:
            self.note_services([f"behind {module}"] if module in _NATIVE_CLIENTS else [])
            # Our own interpreter may be elsewhere next time, as in CI.
            where = "" if site in sys.path else f" in {site}"
            self._note(
                _LIBRARY + name + where for name in self._providers(site, module) if name != "eval_pipeline"
            )

    def note_services(self, hosts: Iterable[str]) -> None:
        self._note(_SERVICE + host for host in hosts)

    def services_of_a_program(self, given: Mapping[str, str] | None = None) -> list[str]:
        """Returns the hosts that a program has been told of, since its connections cannot be seen.

        `given` is what is added to its environment.
        """
        addresses, models = set(self._addresses), set[str]()
        for name, value in {**self._environment, **(given or {})}.items():
            if ADDRESS_VARIABLE.fullmatch(name):
                models |= addresses_in(value)
            elif name in self._words and _bears_on_answers(name):
                addresses |= addresses_in(value)
        hosts = (address.partition(":")[0] for address in addresses - models)
        return [host for host in hosts if not PROVIDER.fullmatch(host)]

    def fixed_providers(self, environment: Mapping[str, str]) -> list[str]:
        """Returns the providers whose address the source spells out, so that a program sends there unseen."""
        given = (addresses_in(v) for name, v in environment.items() if ADDRESS_VARIABLE.fullmatch(name))
        return sorted(filter(PROVIDER.fullmatch, self._addresses.difference(*given)))

    def end(self) -> None:
        """Stops watching the values that the calls have changed, such as a counter."""
        before = vars(self).pop("_values", {})
        self.new |= {name: None for name, state in before.items() if self._values.get(name) != state}

    def changes_since(self, stored: States) -> list[str]:
        """Such as `the variable MODEL changed`."""
        then = dict.fromkeys(self._named_variables(), "") | stored
        return [
            changed(name)
            for name, state in then.items()
            if state is not None and self._state(name) not in (state, None)
        ]

    def _note(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._known:
                self._known[name] = self.new[name] = self._state(name)

    def _state(self, name: str) -> str | None:
        """None for a value in a module that this process has not loaded, which is as its file has it."""
        if name.startswith(_SERVICE):
            return None
        if name.startswith(_VARIABLE):
            value = self._environment.get(variable := name.removeprefix(_VARIABLE))
            lasting = lasting_value(variable, None if value is None else value or "empty")
            return lasting and digest(lasting)
        if name.startswith(_LIBRARY):
            library, _, site = name.removeprefix(_LIBRARY).partition(" in ")
            found = (self._installed(one).get(library) for one in ([site] if site else sys.path))
            return next((version for version, _ in filter(None, found)), "")
        return self._values.get(name, "" if self._modules else None)

    def _named_variables(self) -> list[str]:
        """pydantic's settings read the variable MODEL, or APP_MODEL, for a field `model`."""
        words, has_settings = self._words, "BaseSettings" in self._words

        def is_named(name: str) -> bool:
            if name in words:
                return not _OF_THE_SESSION.fullmatch(name)
            fields = (
                name[len(p) :] for p in ("", *words) if name.startswith(p.upper()) and p[-1:] in ("", "_")
            )
            return (
                has_settings
                and _bears_on_answers(name)
                and any(f.lower().split("__")[0] in words for f in fields)
            )

        return [_VARIABLE + name for name in (*self._variables, *filter(is_named, self._environment))]

    def _providers(self, site: str, module: str) -> list[str]:
        """Returns the distributions that have installed a module. Most go by the module's own name."""
        installed = self._installed(site)
        if module.lower() in installed:
            return [module.lower()]
        return [name for name, (_, folder) in installed.items() if module in self._top_names(folder)]

    @cached_property
    def _values(self) -> dict[str, str]:
        """A notebook can set an attribute of an object in a module, which the module's file hides."""
        files = {path.name for path in self._modules}
        loaded = [
            module
            for module in (sys.modules.copy().values() if files else ())
            if isinstance(module, ModuleType)
            and isinstance(file := vars(module).get("__file__"), str)
            and Path(file).name in files
            and Path(file).resolve() in self._modules
        ]
        return {
            _VALUE + name: digest(text)
            for module in loaded
            for key, value in list(vars(module).items())
            if not (key.startswith("__") or _is_plain(value))
            and (not isinstance(value, type) or value.__module__ == module.__name__)
            for name, text in _plain_attributes(f"{module.__name__}.{key}", value, _DEEPEST_VALUE)
        }


def services_in(states: States) -> list[str]:
    """Returns the services that a run has called, such as `the service search.example.com`."""
    return sorted(name for name in states if name.startswith(_SERVICE))


def changed(name: str) -> str:
    """Says that a file or one of the surroundings has changed, without the place of a library."""
    return f"{name.partition(' in ')[0] if name.startswith(_LIBRARY) else name} changed"


def _bears_on_answers(variable: str) -> bool:
    return not (_OF_THE_SESSION.fullmatch(variable) or _OF_THE_MACHINE.fullmatch(variable))


def _installed(site: str) -> dict[str, tuple[str, Path]]:
    """Returns the version and the folder of metadata of each distribution, by its name."""
    found = filter(None, map(_DISTRIBUTION.fullmatch, sorted(names_in_folder(Path(site)))))
    return {one[1].lower().replace(".", "_"): (one[2], Path(site, one[0])) for one in found}


def _top_names(metadata: Path) -> set[str]:
    with suppress(OSError):
        return set(re.findall(r"(?m)^\w+", (metadata / "RECORD").read_text("utf-8", "replace")))
    return set()


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_plain, value.items() if isinstance(value, dict) else value))
    return value is None or isinstance(value, str | int | float)


def _plain_attributes(name: str, value: Any, depth: int) -> Iterator[tuple[str, str]]:
    """Yields the name and text of each public attribute that is plain data. No property is run."""
    if not depth or isinstance(value, ModuleType | logging.Logger):
        return
    classes = value.__mro__ if isinstance(value, type) else (value, *type(value).__mro__)
    attributes = {
        key: item for holder in reversed(classes) for key, item in getattr(holder, "__dict__", {}).items()
    }
    for key, item in attributes.items():
        if key.startswith("_") or isinstance(item, type):
            continue
        if _is_plain(item):
            yield f"{name}.{key}", lasting_value(key, repr(item))
        else:
            yield from _plain_attributes(f"{name}.{key}", item, depth - 1)
