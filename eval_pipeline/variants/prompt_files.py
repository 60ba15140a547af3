"""Prompts and schemas that a variant gives inline or by a file's name."""

from pathlib import Path

from eval_pipeline.variants.templates import names_in, template_problems


def read_file(folder: Path, name: str) -> str:
    return (folder / name).read_text(encoding="utf-8-sig")


def file_problem(folder: Path, name: str) -> str | None:
    try:
        read_file(folder, name)
    except OSError:
        return f"there is no file {name}. Paths are relative to the suite's folder."
    except ValueError:
        return f"{name} is not UTF-8 text. Save it as UTF-8."
    return None


def prompt_problems(
    key: str, text: str | None, file: str | None, folder: Path, inputs: list[str]
) -> list[tuple[str, str]]:
    if text is not None and file is not None:
        return [(key, f"give either {key} or {key}_file, not both.")]
    if file is not None:
        unreadable = file_problem(folder, file)
        problems = [unreadable] if unreadable else template_problems(read_file(folder, file), inputs)
        return [(f"{key}_file", problem) for problem in problems]
    if text and len(text) < 200 and "." in text and not file_problem(folder, text):
        return [(key, f"this would send the name {text}, not the file. Write {key}_file: {text}.")]
    return [(key, problem) for problem in template_problems(text, inputs)] if text else []


def user_prompt_problems(
    text: str | None, file: str | None, folder: Path, inputs: list[str], message: str | None
) -> list[tuple[str, str]]:
    """Those of `prompt`. `message` names a simulated user's message, which the prompt must send."""
    names = [*inputs, message] if message else inputs
    if (found := prompt_problems("prompt", text, file, folder, names)) or not message:
        return found
    prompt = read_file(folder, file) if file else text
    if prompt and not names_in(prompt) & {message, "inputs"}:
        return [("prompt", f"the user's message is never sent. Put {{{{ {message} }}}} in it, or remove it.")]
    return []
