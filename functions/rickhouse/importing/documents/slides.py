"""The order and speaker notes of a presentation's slides, which xberg's Markdown lacks."""

import io
import zipfile
from xml.etree import ElementTree

from rickhouse.importing.documents.document import ConversionError
from rickhouse.importing.documents.pages import split_pages


def join_slides(data: bytes, markdown: str, speaker_notes: dict[int, str]) -> str:
    """Return `markdown` with `speaker_notes`, numbered in the order of the presentation in `data`."""
    # The `content` of a page ignores `escape_markdown`, so the text comes from `markdown`.
    preamble, pages = split_pages(markdown)
    texts = {int(marker["number"]): text.strip() for marker, text in pages}
    for number, notes in speaker_notes.items():
        if notes:
            texts[number] = f"{texts.get(number, '')}\n\nSpeaker notes: {notes}".lstrip()
    positions = _read_slide_numbers(data)
    slides = sorted((positions.get(number, number), text) for number, text in texts.items())
    return preamble + "\n\n".join(f"<!-- slide {position} -->\n\n{text}" for position, text in slides)


def _read_slide_numbers(data: bytes) -> dict[int, int]:
    """Map xberg's page numbers to positions in `sldIdLst`. Empty unless that lists exactly its slides."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as package:
            presentation = ElementTree.fromstring(package.read("ppt/presentation.xml"))
            relationships = ElementTree.fromstring(package.read("ppt/_rels/presentation.xml.rels"))
    except KeyError, zipfile.BadZipFile, ElementTree.ParseError:
        raise ConversionError("is damaged: its slide list is unreadable. Save it again.") from None
    targets = {
        item.get("Id", ""): item.get("Target", "")
        for item in relationships
        if item.get("Type", "").endswith("/slide")
    }
    # xberg sorts slides by the number in their file names.
    file_order = sorted(targets, key=lambda id_: (len(targets[id_]), targets[id_]))
    slide_ids = (
        value
        for slide in presentation.iterfind("{*}sldIdLst/{*}sldId")
        for name, value in slide.items()
        if name.endswith("}id")
    )
    positions = {id_: position for position, id_ in enumerate(slide_ids, 1)}
    if positions.keys() != targets.keys():
        return {}
    return {number: positions[id_] for number, id_ in enumerate(file_order, 1)}
