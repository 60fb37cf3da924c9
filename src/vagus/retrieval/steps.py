"""Splits a request into the steps that may each need a tool of their own."""

import re

from vagus.retrieval.embedding import is_foreign

SENTENCE_END = re.compile(r"(?<=[.!?])\s|(?<=[。！？])")
_CLAUSE_END = re.compile(r"[.!?;:,]\s+|[。！？；：，]|\s(?:and|then)\s|并且|然后")
_MAX_CLAUSES = 12
_MAX_FILE_STEPS = 4

# Formats that only a tool made for them can write.
_DOCUMENT_KINDS = {
    "doc": "Word document",
    "docx": "Word document",
    "pdf": "PDF document",
    "ppt": "PowerPoint presentation",
    "pptx": "PowerPoint presentation",
    "xls": "Excel workbook",
    "xlsx": "Excel workbook",
}
_FILE = re.compile(
    r"(?<![\w/\\.:~-])(?:"
    r"(?:~|\.{0,2}|[A-Z]:)[/\\]\S{0,300}?\.(\w{1,5})"  # a path
    rf"|[\w/-]{{1,300}}\.({'|'.join(_DOCUMENT_KINDS)}|md|txt|csv)"  # a name, and not a host's
    r")\b",
    re.ASCII,
)
_FILE_VERB = re.compile(
    r"(?P<writes>\b(?:sav|writ|creat|generat|mak|export|stor|output|put|produc|summari[sz]|giv)"
    r"(?:e?s?|ed|ing|ten)\b|保存|存到|存为|写|创建|生成|制作|导出|输出)"
    r"|\b(?:read|open|load|from|analy[sz])(?:e?s?|ed|ing)\b|读|打开|加载|分析",
    re.ASCII | re.IGNORECASE,
)


def without_file_names(request: str) -> str:
    """Replace each file by its type, as its name says little of the job."""
    return _FILE.sub(r"a \1\2 file", request)


def clauses(request: str) -> list[str]:
    """Return the clauses of a request that has several, and otherwise none."""
    parts = [
        part
        for part in _CLAUSE_END.split(request)
        if len(part.split()) > 1 or (is_foreign(part) and len(part) > 3)
    ]
    return parts[:_MAX_CLAUSES] if len(parts) > 1 else []


def file_steps(request: str) -> list[str]:
    """Return the reading and writing of files that a request implies, in the words of tools.

    "Give me a report on whales in ~/whales.md" needs a tool that writes a file, and is like no
    description of one.
    """
    steps = []
    for sentence in SENTENCE_END.split(request):
        for file in _FILE.finditer(sentence):
            before = list(_FILE_VERB.finditer(sentence, 0, file.start()))
            if verb := before[-1] if before else _FILE_VERB.search(sentence, file.end()):
                steps.append(_file_step((file[1] or file[2]).lower(), bool(verb["writes"])))
    return list(dict.fromkeys(steps))[:_MAX_FILE_STEPS]


def _file_step(extension: str, writes: bool) -> str:
    if kind := _DOCUMENT_KINDS.get(extension):
        return f"create and save a {kind}" if writes else f"read a {kind}"
    return f"{'write' if writes else 'read'} a {extension} file"
