"""docs/format.md is enough to decode every kind of event."""

import json
import re
import shutil
from io import BytesIO

from conftest import ROOT
from histories import (
    log,
    record_every_kind,
)
from journal import split_frames


class FormatPage:
    """The kinds, fields and words of docs/format.md, read from the page itself."""

    def __init__(self):
        page = (ROOT / "docs/format.md").read_text(encoding="utf-8")
        rows = re.findall(r"^\| (\d+) \| `(\w+)` \|(.*?)\|", page.split("## Bodies")[1], re.MULTILINE)
        self.kinds = {int(number): (name, fields.strip()) for number, name, fields in rows}
        self.groups = dict(re.findall(r"^- An? \*\*(.*?)\*\* is: (.*?)\.\s", re.sub(r"\n  ", " ", page), re.MULTILINE))
        rows = re.findall(r"^\| (.*?) \| (`.*`) \|$", page.split("## Words")[1], re.MULTILINE)
        self.words = {name.lower(): re.findall(r"`(.*?)`", words) for name, words in rows}


class Body:
    """Decodes a body by the page's wording, and keeps its strings, hashes and words in `texts`."""

    def __init__(self, page, data):
        self.page, self.source, self.texts = page, BytesIO(data), []
        assert self.take(1) == b"\x01"
        self.fields("time int, place (uint, uint)?, copy of (uint, uint)?")
        self.kind, fields = page.kinds[self.uint()]
        self.owner = self.kind.removesuffix("_start").removesuffix("_changes")
        of_kind = dict(page.kinds.values())
        self.fields(re.sub(r"^(?:As|The fields of) a (\w+)", lambda other: of_kind[other[1]], fields))

    def take(self, count):
        data = self.source.read(count)
        assert len(data) == count
        return data

    def uint(self):
        first = self.take(1)[0]
        return first if first < 251 else int.from_bytes(self.take({251: 2, 252: 4, 253: 8}[first]), "little")

    def flag(self):
        return {0: False, 1: True}[self.take(1)[0]]

    def fields(self, wording):
        wording = re.sub(r"(?<=uint) \(.*?\)|(?<=string) \(.*?\)", "", wording)  # Remarks, not tuples.
        wording, *each = re.split(r", then each an? (\S+): ", wording.split(": with a slot")[0])
        for field in filter(None, re.split(r", (?![^(]*\))", wording)):
            self.field(field)
        for _ in each[1].split(", ") if each else []:
            self.field(each[0])

    def field(self, wording):
        name, _, of_type = wording.rpartition(" ")
        if wording.endswith(("?", "[]")):
            for _ in range(self.flag() if wording.endswith("?") else self.uint()):
                self.field(wording.removesuffix("?").removesuffix("[]"))
        elif wording.endswith(")"):
            name, inner = wording[:-1].split("(")
            self.owner = name.strip()
            self.fields(inner)
        elif wording in self.page.groups:
            self.owner = wording
            self.fields(self.page.groups[wording])
        elif wording == "and for the first two forms an exchange":
            if self.texts[-1] in self.page.words["form"][:2]:
                self.field("exchange")
        elif of_type == "word":
            names = f"{self.owner} {name}", name, name.removesuffix("s"), name.split()[-1]
            self.texts.append(next(filter(None, map(self.page.words.get, names)))[self.uint()])
        elif of_type == "string":
            self.texts.append(self.take(self.uint()).decode())
        elif of_type == "hash":
            self.texts.append(self.take(32).hex())
        elif of_type in ("uint", "int", "ref"):
            self.uint()
        elif of_type == "bool":
            self.flag()
        else:
            self.take(self.uint() if of_type == "bytes" else {"byte": 1, "float": 8}[of_type])


def decoded_kinds(page, gateledger):
    events = log(gateledger)
    files = sorted(gateledger.ledger.glob("journal/*.seg"))
    bodies = [frame.body for file in files for frame in split_frames(file.read_bytes())[1]]
    for data, event in zip(bodies, events, strict=True):
        body = Body(page, data)
        assert (body.kind, body.source.read()) == (event["kind"], b""), event
        logged = json.dumps(event["data"])
        assert [text for text in body.texts if json.dumps(text) not in logged] == [], event
    return {event["kind"] for event in events}


def test_format_page_decodes_every_body(gateledger):
    page = FormatPage()
    record_every_kind(gateledger)
    kinds = decoded_kinds(page, gateledger)

    # One kind is recorded only about a step of the first release.
    shutil.rmtree(gateledger.ledger)
    shutil.copytree(ROOT / "tests/upgrade/gate/in-use", gateledger.ledger)
    shutil.copytree(ROOT / "tests/upgrade/gate/keys", gateledger.folder / "keys", dirs_exist_ok=True)
    gateledger.run("redact", "--text", "mtu 9000", "--reason", "A password")
    assert kinds | decoded_kinds(page, gateledger) == {name for name, _ in page.kinds.values()}
