import base64
import io

from eval_pipeline.models.token_bound import ANTHROPIC_IMAGE, UNSEEN, input_bound


def bound_of(block):
    return input_bound({"messages": [{"role": "user", "content": [block]}]})


def document(data):
    return {"type": "document", "source": {"type": "base64", "data": base64.b64encode(data).decode()}}


def test_text_counts_by_its_bytes():
    assert bound_of({"type": "text", "text": "語" * 100}) - bound_of({"type": "text", "text": ""}) == 300


def test_a_pdf_counts_by_its_pages():
    from PIL import Image

    page, pdf = Image.new("RGB", (8, 8)), io.BytesIO()
    page.save(pdf, "PDF", save_all=True, append_images=[page, page])
    assert 3 * ANTHROPIC_IMAGE < bound_of(document(pdf.getvalue())) < 5 * ANTHROPIC_IMAGE


def test_what_cannot_be_read_counts_as_a_whole_context_window():
    assert bound_of(document(b"%PDF-1.7 encrypted")) > UNSEEN
    assert bound_of({"type": "document", "source": {"type": "file", "file_id": "f"}}) > UNSEEN
