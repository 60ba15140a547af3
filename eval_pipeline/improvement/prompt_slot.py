"""The one text of a variant that is rewritten: where it is, how to try another, and how to save one.

A text that another variant shares, by a file or a YAML anchor, is not saved, but left for the user to edit.
"""

import codecs
import re
from dataclasses import dataclass

from eval_pipeline.records.files import replacing_unless_changed
from eval_pipeline.records.problems import BadInput, suggest
from eval_pipeline.suite.file_edits import editing_suite_file
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import FILE
from eval_pipeline.suite.yaml_edit import set_key
from eval_pipeline.variants.prompted import PromptedVariant, read_file
from eval_pipeline.variants.python import PythonVariant
from eval_pipeline.variants.templates import columns_in, template_problems
from eval_pipeline.variants.variant import Variant

_SHORTEST_PROMPT = 12
_PLACEHOLDER = re.compile(r"\{\{?\s*[\w.]+\s*\}\}?|\$\{?[A-Za-z_]\w*\}?|%(?:\(\w+\))?s")


@dataclass(frozen=True)
class PromptSlot:
    suite: Suite
    name: str
    """The variant's."""
    key: str
    """`system` or `prompt` of a model variant, or one of a Python variant's `args`."""
    text: str
    file: str | None
    """The file that holds the text, unless that is suite.yaml."""

    @classmethod
    def of(cls, suite: Suite, variant_name: str | None, key: str | None) -> "PromptSlot":
        """Without a `key` it is the system prompt, or else the only text. Raises `BadInput`."""
        name, variant = suite.variant(variant_name)
        if isinstance(variant, PromptedVariant):
            prompts = variant.prompts(suite.folder)
            key = key or ("prompt" if prompts.prompt and not prompts.system else "system")
            texts = {"system": prompts.system or ""} | ({"prompt": prompts.prompt} if prompts.prompt else {})
        elif isinstance(variant, PythonVariant):
            texts = {k: text for k, text in variant.args.items() if isinstance(text, str) and k != "model"}
            prose = [name for name, text in texts.items() if len(text) >= _SHORTEST_PROMPT]
            key = key or (prose[0] if len(prose) == 1 else None)
        else:
            raise BadInput(
                f"{name} is of the type {variant.type}, whose prompt cannot be reached. "
                "Improve an anthropic, openai or python variant, or fix this one from `eval-pipeline brief`."
            )
        if not texts:
            raise BadInput(
                f"{name} has no text to rewrite. Give its function a parameter for the prompt, and pass that "
                f'in {FILE}, as in args: {{instructions: "…"}}.'
            )
        if key is None:
            raise BadInput(f"Name the text to rewrite with --text, from: {', '.join(texts)}.")
        if key not in texts:
            raise BadInput(f'--text: {name} has no text "{key}". {suggest(key, texts)}')
        file = getattr(variant, f"{key}_file") if isinstance(variant, PromptedVariant) else None
        return cls(suite, name, key, texts[key], file)

    @property
    def place(self) -> str:
        return self.file or f"{'.'.join(self._path)} in {FILE}"

    @property
    def placeholders(self) -> set[str]:
        return self._placeholders(self.text)

    def with_text(self, text: str) -> Suite:
        """Returns the suite in which the variant has this text. No file changes."""
        if text == self.text:
            return self.suite
        return self.suite.with_settings(
            variants=self.suite.settings.variants | {self.name: self._variant(text)}
        )

    def problem(self, text: str) -> str | None:
        """Says why the variant could not run with this text."""
        if self._is_template and (problems := template_problems(text, self.suite.settings.cases.input)):
            return problems[0].rstrip(".")
        if self._placeholders(text) != self.placeholders:
            return f"its placeholders are not the same ({', '.join(sorted(self.placeholders)) or 'none'})"
        return None

    def save(self, text: str) -> None:
        """Raises `BadInput`, and changes nothing, if somebody has edited the text meanwhile."""
        edited = BadInput(f"{self.place} was edited during the search, so it is left as it is.")
        if self.file:
            if read_file(self.suite.folder, self.file) != self.text:
                raise edited
            path, variants = self.suite.folder / self.file, self.suite.settings.variants
            for name in (
                n for n in variants if n != self.name and path in variants[n].files(self.suite.folder)
            ):
                raise BadInput(
                    f"The variant {name} reads {self.file} too, and was not tested. Edit it by hand."
                )
            before = path.read_bytes()
            written = text.replace("\n", "\r\n") if b"\r\n" in before else text
            with replacing_unless_changed(path, before) as scratch:
                scratch.write_bytes(
                    written.encode("utf-8-sig" if before.startswith(codecs.BOM_UTF8) else "utf-8")
                )
            return
        with editing_suite_file(self.suite.folder) as edit:
            if edit.settings.variants.get(self.name) != self.suite.settings.variants[self.name]:
                raise edited
            edit.text = set_key(edit.text, self._path, text)
            edit.changed = {"variants": edit.settings.variants | {self.name: self._variant(text)}}

    @property
    def _is_template(self) -> bool:
        return isinstance(self.suite.settings.variants[self.name], PromptedVariant)

    @property
    def _path(self) -> list[str]:
        return ["variants", self.name, *([] if self._is_template else ["args"]), self.key]

    def _placeholders(self, text: str) -> set[str]:
        if self._is_template:
            return {f"{{{{ {name} }}}}" for name in columns_in(text)}
        return set(_PLACEHOLDER.findall(text))

    def _variant(self, text: str) -> Variant:
        variant = self.suite.settings.variants[self.name]
        if isinstance(variant, PythonVariant):
            return variant.model_copy(update={"args": variant.args | {self.key: text}})
        return variant.model_copy(update={self.key: text} | ({f"{self.key}_file": None} if self.file else {}))
