"""Functions that build minimal documents and archives as bytes."""

import io
import json
import zipfile

_OFFICE = "http://schemas.openxmlformats.org"
_RELATIONSHIPS = f"{_OFFICE}/officeDocument/2006/relationships"


def build_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def build_pdf(pages, title="", author="", trailer="", position=500, is_scan=False):
    """Each of `pages` is a line of text, or None for an image. With `is_scan`, text is over an image."""
    references = " ".join(f"{5 + 2 * index} 0 R" for index in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{references}] /Count {len(pages)} >>",
        f"<< /Title ({title}) /Author ({author}) /CreationDate (D:20240301090000Z) >>",
        "<< /Type /XObject /Subtype /Image /Width 2 /Height 2 /ColorSpace /DeviceGray /BitsPerComponent 8 "
        "/Length 4 >>\nstream\nAzAz\nendstream",
    ]
    font = "/Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >>"
    for text in pages:
        image = "q 612 0 0 792 0 0 cm /I Do Q " if is_scan or not text else ""
        stream = image + (f"BT /F 12 Tf 72 {position} Td ({text}) Tj ET" if text else "")
        objects += [
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents {len(objects) + 2} 0 R "
            f"/Resources << {font if text else ''} {'/XObject << /I 4 0 R >>' if image else ''} >> >>",
            f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream",
        ]
    body, offsets = "%PDF-1.4\n", ""
    for number, value in enumerate(objects, 1):
        offsets += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{value}\nendobj\n"
    size = len(objects) + 1
    return (
        f"{body}xref\n0 {size}\n0000000000 65535 f \n{offsets}trailer\n"
        f"<< /Size {size} /Root 1 0 R /Info 3 0 R {trailer} >>\nstartxref\n{len(body)}\n%%EOF\n"
    ).encode()


def build_encrypted_pdf():
    key = "ab" * 32
    encryption = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{key}> /U <{key}> >> /ID [<ab> <ab>]"
    return build_pdf(["Ciphertext."], trailer=encryption)


def _build_relationships(kind, targets):
    items = (
        f'<Relationship Id="r{index}" Type="{_RELATIONSHIPS}/{kind}" Target="{target}"/>'
        for index, target in enumerate(targets, 1)
    )
    return f'<Relationships xmlns="{_OFFICE}/package/2006/relationships">{"".join(items)}</Relationships>'


def _build_package(members, title=""):
    properties = (
        f'<cp:coreProperties xmlns:cp="{_OFFICE}/package/2006/metadata/core-properties" '
        'xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:dcterms="http://purl.org/dc/terms/">'
        f"<dc:title>{title}</dc:title><dc:creator>ops-team</dc:creator>"
        "<dcterms:created>2024-03-01T09:00:00Z</dcterms:created></cp:coreProperties>"
    )
    return build_zip(
        {
            "[Content_Types].xml": f'<Types xmlns="{_OFFICE}/package/2006/content-types"/>',
            "_rels/.rels": _build_relationships("officeDocument", list(members)[:1]),
            "docProps/core.xml": properties,
            **members,
        }
    )


def build_docx(heading, paragraphs, rows=(), title=""):
    def build_paragraph(text, style=""):
        return f"<w:p>{style}<w:r><w:t>{text}</w:t></w:r></w:p>"

    body = build_paragraph(heading, '<w:pPr><w:pStyle w:val="Heading1"/></w:pPr>')
    body += "".join(map(build_paragraph, paragraphs))
    cells = ("".join(f"<w:tc>{build_paragraph(cell)}</w:tc>" for cell in row) for row in rows)
    body += f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in cells)}</w:tbl>" if rows else ""
    document = (
        f'<w:document xmlns:w="{_OFFICE}/wordprocessingml/2006/main"><w:body>{body}</w:body></w:document>'
    )
    return _build_package({"word/document.xml": document}, title)


def build_pptx(slides, title="", order=(), notes=""):
    """`order` has the file numbers in presentation order, and `notes` belong to the first file."""
    slide_ids = "".join(f'<p:sldId id="{255 + number}" r:id="r{number}"/>' for number in order)
    namespaces = f'xmlns:p="{_OFFICE}/presentationml/2006/main" xmlns:a="{_OFFICE}/drawingml/2006/main"'
    paths = [f"slides/slide{number}.xml" for number in range(1, len(slides) + 1)]
    members = {
        "ppt/presentation.xml": f'<p:presentation {namespaces} xmlns:r="{_RELATIONSHIPS}">'
        f"<p:sldIdLst>{slide_ids}</p:sldIdLst></p:presentation>",
        "ppt/_rels/presentation.xml.rels": _build_relationships("slide", paths),
    }
    for path, text in zip(paths, slides, strict=True):
        shape = f"<p:sp><p:txBody><a:p><a:r><a:t>{text}</a:t></a:r></a:p></p:txBody></p:sp>"
        members[f"ppt/{path}"] = f"<p:sld {namespaces}><p:cSld><p:spTree>{shape}</p:spTree></p:cSld></p:sld>"
    if notes:
        members["ppt/slides/_rels/slide1.xml.rels"] = _build_relationships(
            "notesSlide", ["../notesSlides/notesSlide1.xml"]
        )
        members["ppt/notesSlides/notesSlide1.xml"] = (
            members["ppt/slides/slide1.xml"].replace(slides[0], notes).replace("p:sld", "p:notes")
        )
    return _build_package(members, title)


def build_xlsx(rows, has_hidden_sheet=False):
    namespaces = f'xmlns="{_OFFICE}/spreadsheetml/2006/main" xmlns:r="{_RELATIONSHIPS}"'
    cells = ("".join(f'<c t="inlineStr"><is><t>{cell}</t></is></c>' for cell in row) for row in rows)
    data = "".join(f"<row>{row}</row>" for row in cells)
    sheet = '<sheet name="Hosts" sheetId="1" r:id="r1"/>'
    if has_hidden_sheet:
        sheet = f'<sheet name="Salaries #1 " sheetId="2" state="hidden" r:id="r2"/>{sheet}'
    return _build_package(
        {
            "xl/workbook.xml": f"<workbook {namespaces}><sheets>{sheet}</sheets></workbook>",
            "xl/_rels/workbook.xml.rels": _build_relationships(
                "worksheet", ["worksheets/sheet1.xml", "worksheets/sheet2.xml"]
            ),
            "xl/worksheets/sheet1.xml": f"<worksheet {namespaces}><sheetData>{data}</sheetData></worksheet>",
            "xl/worksheets/sheet2.xml": f"<worksheet {namespaces}><sheetData>"
            "<row><c><v>90000</v></c></row></sheetData></worksheet>",
        }
    )


def build_notebook(markdown, code, title=""):
    cells = [
        {"cell_type": "markdown", "metadata": {}, "source": markdown},
        {"cell_type": "code", "metadata": {}, "source": code, "outputs": [], "execution_count": 1},
    ]
    return json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {"title": title}, "cells": cells})
