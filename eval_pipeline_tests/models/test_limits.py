"""Input past a provider's limit is refused before it is sent, and input at the limit is sent."""

import base64
import io

import pytest
from PIL import Image
from pypdf import PdfWriter

from eval_pipeline.models.file_limits import MB, check_files
from eval_pipeline.models.provider import Endpoint, RequestSettings
from eval_pipeline.models.rejections import rejections
from eval_pipeline.records.problems import CallError
from eval_pipeline.variants.anthropic import AnthropicVariant
from eval_pipeline.variants.openai import OpenAIVariant
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.paid_projects import use_claude
from eval_pipeline_tests.support.variant_calls import Books, answer, answers

HAIKU = AnthropicVariant(type="anthropic", model="claude-haiku-4-5")
OPUS = HAIKU.with_model("claude-opus-5-5")
GPT = OpenAIVariant(type="openai", model="gpt-4o-mini")


def image(width=1, kind="PNG", size=0):
    Image.new("RGB", (width, 1)).save(file := io.BytesIO(), kind)
    return file.getvalue().ljust(size, b"\0")


def pdf(pages=1, password=None):
    writer = PdfWriter()
    for _ in range(pages):
        writer.add_blank_page(10, 10)
    if password:
        writer.encrypt(password)
    writer.write(file := io.BytesIO())
    return file.getvalue()


def saved(folder, name, contents):
    paths = {f"{name}{number}": folder / f"{name}{number}" for number in range(len(contents))}
    for path, content in zip(paths.values(), contents, strict=True):
        path.write_bytes(content)
    return paths


@pytest.mark.parametrize(
    ("variant", "files", "limit", "words"),
    [
        (HAIKU, lambda n: [image(n)], 8000, "8,000 pixels a side. Scale it down"),
        (HAIKU, lambda n: [image(n, "JPEG")], 8000, "8,000 pixels"),
        (HAIKU, lambda n: [image(n, "WEBP")], 8000, "8,000 pixels"),
        (HAIKU, lambda n: [image(n, "GIF")], 8000, "8,000 pixels"),
        (HAIKU, lambda n: [image(3001)] * n, 20, "3,000 pixels a side, where there are over 20"),
        (HAIKU, lambda n: [image(size=n)], int(7.5 * MB), "up to 7.5 MB"),
        (HAIKU, lambda n: [image()] * n, 100, "up to 100 images"),
        (HAIKU, lambda n: [pdf(60), pdf(n - 60)], 100, "up to 100 pages"),
        (OPUS, lambda n: [pdf(n)], 600, "up to 600 pages"),
        (OPUS, lambda n: [pdf(password="x" * n)], 0, "no encrypted PDF"),
        (GPT, lambda n: [image()] * n, 1500, "up to 1,500 images"),
    ],
)
def test_files_at_a_limit_are_sent_and_those_past_it_are_not(
    model_server, tmp_path, variant, files, limit, words
):
    books, inputs = Books(), [saved(tmp_path, "at", files(limit)), saved(tmp_path, "past", files(limit + 1))]
    sent, refused = answers(variant, tmp_path, inputs, books=books)
    assert (sent.output, words in refused.cause) == ("ok", True)
    assert (len(model_server.requests), len(books.reserved)) == (1, 1)


@pytest.mark.parametrize(
    ("endpoint", "media_type", "sizes", "words"),
    [
        (
            Endpoint("anthropic", "m", platform="bedrock"),
            "image/png",
            [4],
            "Bedrock takes an image file of up to 3.75",
        ),
        (Endpoint("anthropic", "m", platform="bedrock"), "image/png", [3.1] * 5, "a request of up to 20 MB"),
        (Endpoint("anthropic", "m", platform="vertex"), "image/png", [6] * 4, "a request of up to 30 MB"),
        (GPT.endpoint, "application/pdf", [26, 26], "up to 50 MB of PDF"),
    ],
)
def test_a_limit_on_bytes_is_that_of_the_platform(endpoint, media_type, sizes, words):
    encoded = [base64.b64encode(bytes(int(size * MB))).decode() for size in sizes]
    files = [{"source": {"type": "base64", "media_type": media_type, "data": data}} for data in encoded]
    check_files(endpoint, [{"role": "user", "content": files[1:]}])
    with pytest.raises(CallError, match=words):
        check_files(endpoint, [{"role": "user", "content": files}])


def test_another_server_and_a_damaged_pdf_are_left_to_the_server(model_server, tmp_path):
    elsewhere = HAIKU.model_copy(update={"base_url": model_server.url})
    assert answer(elsewhere, tmp_path, saved(tmp_path, "wide", [image(9000)])).output == "ok"
    assert answer(HAIKU, tmp_path, saved(tmp_path, "damaged", [b"%PDF-1.4 and no more"])).output == "ok"


def test_a_request_that_the_server_finds_too_large_gets_the_remedy(model_server, tmp_path):
    model_server.script = lambda request: Say(status=413, body="<html>nginx</html>")
    with pytest.raises(CallError, match="Send less text, or smaller files"):
        answer(HAIKU, tmp_path)


def test_check_names_the_case_and_a_batch_goes_without_it(project, model_server):
    use_claude(project, 0, prompt="What is it?")
    saved(project.folder, "photo", [image(), image(9000)])
    project.labels([("1", "photo0", "spam"), ("2", "photo1", "ham")], header=("id", "photo", "label"))
    project.configure(
        cases={"file": "labels.csv", "input": ["photo"], "columns": {"photo": {"file": "path"}}}
    )
    assert "claude cannot send 1 case, such as 2: Anthropic takes an image" in project.cli("check").stderr
    report = project.run(batch=True)
    assert (report.cases.ok, report.cases.errored, len(model_server.requests)) == (1, 1, 1)


def test_fast_mode_is_refused_in_a_batch(project, model_server):
    use_claude(project, 1, model="claude-opus-5-5", params={"speed": "fast"})
    result = project.cli("run", "--batch")
    assert (result.exit_code, "fast mode, which batches lack" in result.stderr) == (2, True)


def having(count, part, required=True):
    fields = {f"f{number}": part for number in range(count)}
    return {"type": "object", "properties": fields, "required": list(fields) if required else []}


def nested(levels):
    return having(1, nested(levels - 1)) if levels else {"type": "string"}


@pytest.mark.parametrize(
    ("variant", "schema", "limit", "words"),
    [
        (OPUS, lambda n: having(n, {"type": "string"}, required=False), 24, "25 optional properties"),
        (OPUS, lambda n: having(n, {"type": ["string", "null"]}), 16, "17 properties with a choice of types"),
        (GPT, lambda n: having(n, {"type": "string"}), 5000, "5,001 properties"),
        (GPT, nested, 10, "11 levels"),
        (GPT, lambda n: having(1, {"enum": list(range(n))}), 1000, "1,001 enum values"),
        (GPT, lambda n: having(1, {"enum": [f"{i:060}" for i in range(n)]}), 250, "15,060 characters"),
        (GPT, lambda n: having(1, {"const": "x" * (n - 2)}), 120_000, "120,001 characters"),
    ],
)
def test_a_schema_past_a_limit_is_refused(variant, schema, limit, words):
    at, past = (
        list(rejections(variant.endpoint, RequestSettings(99, schema=schema(n)))) for n in (limit, limit + 1)
    )
    assert (at, [(key, words in message) for key, message in past]) == ([], [("output_schema", True)])
