"""The providers' limits on the images and PDFs of one request.

The figures are those of their documentation. Where its editions differ the largest is taken, since a request
that the provider refuses costs nothing either.
"""

import base64
import io
import json
import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import imagesize

from eval_pipeline.models.model_names import claude_version, gpt_version, is_openais_reasoner
from eval_pipeline.models.provider import Attachment, Endpoint
from eval_pipeline.records.problems import CallError
from eval_pipeline.records.values import Json

MB = 2**20
_MANY_IMAGES = 20

# pypdf logs each flaw that it gets round, which Python prints unless a handler takes it.
logging.getLogger("pypdf").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class FileLimits:
    owner: str
    request_mb: int
    images: int
    image_mb: float = math.inf
    """In base64, which is a third longer than the file."""
    pixels: float = math.inf
    """The longer side of an image."""
    pixels_of_many: float = math.inf
    """The same, in a request with more than 20 images."""
    pages: int | None = None
    """A provider that limits the pages of PDF takes no encrypted one either."""
    pdf_mb: float = math.inf
    """All of a request's PDFs together."""


def limits_of(endpoint: Endpoint) -> FileLimits | None:
    """Returns None for a server or a model whose limits are not known."""
    model = endpoint.model
    if not endpoint.is_providers_own:
        return None
    if endpoint.provider == "openai":
        is_openais = gpt_version(model) or is_openais_reasoner(model)
        return FileLimits("OpenAI", request_mb=512, images=1500, pdf_mb=50) if is_openais else None
    if not (endpoint.platform or "claude" in model):
        return None
    clouds = {"bedrock": ("Bedrock", 20, 5), "vertex": ("Vertex", 30, 10)}
    owner, request_mb, image_mb = clouds.get(endpoint.platform or "", ("Anthropic", 128, 10))
    # The models with a window of 200,000 tokens take fewer.
    most = 100 if () < claude_version(model) < (4, 6) else 600
    return FileLimits(owner, request_mb, most, image_mb, 8000, 3000, pages=most)


def check_files(endpoint: Endpoint, messages: list[Json]) -> None:
    """Raises `CallError`, with the remedy, if the provider would refuse these messages for their files."""
    if not ((files := list(_files_in(messages))) and (limits := limits_of(endpoint))):
        return
    images = [file for file in files if file.media_type.startswith("image/")]
    pdfs = [file for file in files if file.media_type == "application/pdf"]
    _check_images(images, limits)
    _check_pdfs([_content(pdf) for pdf in pdfs], limits)
    if (size := len(json.dumps(messages)) / MB) > limits.request_mb:
        raise CallError(
            f"{limits.owner} takes a request of up to {limits.request_mb} MB. Send fewer or smaller files",
            f"This one has {size:.1f} MB, with its files in base64.",
        )


def _check_images(images: list[Attachment], limits: FileLimits) -> None:
    takes = f"{limits.owner} takes"
    if len(images) > limits.images:
        raise CallError(
            f"{takes} up to {limits.images:,} images in a request to this model. Split the case",
            f"This one has {len(images):,}.",
        )
    are_many = len(images) > _MANY_IMAGES
    pixels = limits.pixels_of_many if are_many else limits.pixels
    for number, image in enumerate(images, 1):
        if (size := len(image.base64) / MB) > limits.image_mb:
            raise CallError(
                f"{takes} an image file of up to {limits.image_mb * 3 / 4:g} MB. Shrink it, or use JPEG",
                f"Image {number} has {size * 3 / 4:.1f} MB.",
            )
        width, height = imagesize.get(io.BytesIO(_content(image)))
        if max(width, height) > pixels:
            among = f", where there are over {_MANY_IMAGES}" if are_many else ""
            raise CallError(
                f"{takes} an image of up to {pixels:,} pixels a side{among}. Scale it down",
                f"Image {number} has {width:,} × {height:,}.",
            )


def _check_pdfs(pdfs: list[bytes], limits: FileLimits) -> None:
    takes = f"{limits.owner} takes"
    if (size := sum(map(len, pdfs)) / MB) > limits.pdf_mb:
        raise CallError(
            f"{takes} up to {limits.pdf_mb} MB of PDF in a request. Compress it, or send fewer pages",
            f"This one has {size:.1f} MB.",
        )
    if limits.pages is None:
        return
    counts = [_pages(pdf) for pdf in pdfs]
    if None in counts:
        raise CallError(f"{takes} no encrypted PDF. Save it without a password or restrictions")
    if (pages := sum(filter(None, counts))) > limits.pages:
        raise CallError(
            f"{takes} up to {limits.pages} pages of PDF in a request to this model. Send fewer pages",
            f"This one has {pages:,}.",
        )


def _pages(pdf: bytes) -> int | None:
    """Returns None for an encrypted file, and 0 for a damaged one, which the provider may still read."""
    import pypdf

    try:
        reader = pypdf.PdfReader(io.BytesIO(pdf))
        return None if reader.is_encrypted else len(reader.pages)
    except pypdf.errors.DependencyError:
        return None  # It lacks a library for decryption.
    except Exception:
        return 0


def _content(file: Attachment) -> bytes:
    try:
        return base64.b64decode(file.base64)
    except ValueError:
        return b""


def _files_in(content: Any) -> Iterator[Attachment]:
    """Yields the files that messages carry in base64, in either provider's format."""
    for part in content if isinstance(content, list) else ():
        match part:
            case {"source": {"type": "base64", "media_type": str(media_type), "data": str(data)}}:
                yield Attachment(media_type, data)
            case {"image_url": {"url": str(url)}} | {"file": {"file_data": str(url)}}:
                media_type, is_inline, data = url.removeprefix("data:").partition(";base64,")
                if is_inline:
                    yield Attachment(media_type, data)
            case {"content": inner}:
                yield from _files_in(inner)
