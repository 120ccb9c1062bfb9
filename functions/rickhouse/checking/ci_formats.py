"""Rendering findings for CI, as GitHub workflow commands or SARIF. Paths are relative to the repository."""

from typing import Any
from urllib.parse import quote

from rickhouse.checking.findings import CheckReport, Finding, FindingKind
from rickhouse.version import VERSION

_DESCRIPTIONS: dict[FindingKind, str] = {
    "conflict": "Conflicting statements",
    "duplicate": "Duplicate page",
    "broken_link": "Broken link",
}
_MESSAGE_ESCAPES = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | {":": "%3A", ",": "%2C"}
# In a SARIF message, brackets delimit a link and braces a placeholder.
_SARIF_ESCAPES = {"\\": "\\\\", "[": "\\[", "]": "\\]", "{": "{{", "}": "}}"}


def format_github_annotations(report: CheckReport) -> list[str]:
    return [
        f"::error file={_escape_text(finding.path, _PROPERTY_ESCAPES)},line={finding.line},"
        f"title={_DESCRIPTIONS[finding.kind]}::{_format_message(finding, _MESSAGE_ESCAPES)}"
        for finding in report.repository_findings
    ]


def build_sarif_log(report: CheckReport) -> dict[str, Any]:
    rules = [{"id": kind, "shortDescription": {"text": text}} for kind, text in _DESCRIPTIONS.items()]
    run = {
        "tool": {"driver": {"name": "rickhouse", "version": VERSION, "rules": rules}},
        "results": list(map(_build_sarif_result, report.repository_findings)),
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _build_sarif_result(finding: Finding) -> dict[str, Any]:
    result: dict[str, Any] = {
        "ruleId": finding.kind,
        "level": "error",
        "message": {"text": _format_message(finding, _SARIF_ESCAPES)},
        "locations": [_build_sarif_location(finding.path, finding.line)],
    }
    if finding.other_path and finding.other_line:
        result["relatedLocations"] = [_build_sarif_location(finding.other_path, finding.other_line)]
    return result


def _build_sarif_location(path: str, line: int) -> dict[str, Any]:
    artifact = {"uri": quote(path, errors="surrogateescape"), "uriBaseId": "%SRCROOT%"}
    return {"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": line}}}


def _format_message(finding: Finding, escapes: dict[str, str]) -> str:
    return _escape_text("\n".join([finding.summary, *finding.evidence_lines]), escapes)


def _escape_text(text: str, escapes: dict[str, str]) -> str:
    return text.translate(str.maketrans(escapes))
