"""A caption in an XMP file: Dublin Core's description, and IPTC's alt text."""

from lxml import etree

from captioner.errors import CaptionerError

RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
DEFAULT_LANGUAGE = "x-default"
DUBLIN_CORE = "http://purl.org/dc/elements/1.1/"
IPTC_CORE = "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/"
FIELDS = (("dc", DUBLIN_CORE, "description"), ("Iptc4xmpCore", IPTC_CORE, "AltTextAccessibility"))
EMPTY = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{RDF[1:-1]}">
  <rdf:Description rdf:about="" xmlns:dc="{DUBLIN_CORE}" xmlns:Iptc4xmpCore="{IPTC_CORE}"/>
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>""".encode()


def with_caption(caption: str, existing: bytes = b"") -> bytes:
    """An XMP file that holds `caption`, and all else that the `existing` one holds."""
    rdf = _parse(existing or EMPTY)
    for prefix, namespace, name in FIELDS:
        _set_default_text(_field(rdf, prefix, namespace, name), caption)
    if not existing:
        etree.indent(rdf.getparent(), space=" ")
    return etree.tostring(rdf.getroottree(), encoding="utf-8") + b"\n"


def caption_in(content: bytes) -> str:
    """The description on one line, or "" if there is none."""
    text = _parse(content or EMPTY).findtext(f"*/{{{DUBLIN_CORE}}}description/{RDF}Alt/{RDF}li", "")
    return " ".join(text.split())


def _parse(content: bytes) -> etree._Element:
    """The `rdf:RDF` element. Its children hold the fields."""
    try:
        root = etree.fromstring(content, etree.XMLParser(resolve_entities=False))
        return next(root.iter(f"{RDF}RDF"))
    except (etree.XMLSyntaxError, StopIteration):
        raise CaptionerError("it is damaged, or is not XMP") from None


def _field(rdf: etree._Element, prefix: str, namespace: str, name: str) -> etree._Element:
    """The field's list of texts, which has one for each language. It is added if it is missing."""
    tag = f"{{{namespace}}}{name}"
    descriptions = rdf.findall(f"{RDF}Description") or [etree.SubElement(rdf, f"{RDF}Description")]
    for description in descriptions:
        description.attrib.pop(tag, None)  # some programs write the field as an attribute
    field = rdf.find(f"{RDF}Description/{tag}")
    if field is None:
        field = etree.SubElement(descriptions[0], tag, nsmap={prefix: namespace})
    if field.find(f"{RDF}Alt") is None:
        field.clear(keep_tail=True)
        etree.SubElement(field, f"{RDF}Alt")
    return field.find(f"{RDF}Alt")


def _set_default_text(texts: etree._Element, caption: str) -> None:
    """Translations stay. A copy of the old default under a language's name follows the default."""
    items = texts.findall(f"{RDF}li")
    default = next((item for item in items if item.get(LANGUAGE, DEFAULT_LANGUAGE) == DEFAULT_LANGUAGE), None)
    if default is None:
        default = etree.SubElement(texts, f"{RDF}li")
    for item in [default, *(item for item in items if item.text == default.text)]:
        item.text = caption
    default.set(LANGUAGE, DEFAULT_LANGUAGE)
    texts.insert(0, default)  # the standard wants it first
