"""The clusters' rules as Gating-ML 2.0, which cytometry programs read."""

import math
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from isc_dask.model.fitted import Fitted
from isc_dask.model.reading import Reading
from isc_dask.model.rules import Condition
from isc_dask.model.text import format_number

_SCHEMAS = "http://www.isac-net.org/std/Gating-ML/v2.0"


def _legal(text: str) -> str:
    """XML has no way to write most control characters."""
    return "".join(c if c.isprintable() else "\ufffd" for c in text)


def _add_dimension(gate: Element, one: Condition, reading: Reading) -> None:
    """A gate takes its minimum and leaves out its maximum, and needs one of the two."""
    if one.levels:
        raise ValueError(
            f"A gate cannot name the levels of {one.column!r}. Fit without categories: "
            "categories=False, or --no-categories."
        )
    low = one.low if one.closed else math.nextafter(one.low, math.inf)
    high = math.nextafter(one.high, math.inf) if one.closed else one.high
    ends = {"min": (one.low, low), "max": (one.high, high)}
    settings = {
        f"gating:{name}": format_number(end)
        for name, (given, end) in ends.items()
        if math.isfinite(given)
    } or {"gating:min": format_number(low)}
    settings["gating:compensation-ref"] = "FCS" if reading.compensate else "uncompensated"
    name = _legal(reading.detectors.get(one.column, one.column))
    dimension = SubElement(gate, "gating:dimension", settings)
    SubElement(dimension, "data-type:fcs-dimension", {"data-type:name": name})


def gating_ml(fitted: Fitted, site: str | None = None) -> str:
    """A rectangle gate `cluster_N` for each cluster, on linear values.

    After alignment each site has its own numbers, so without `site` there is a gate
    `cluster_N_site_M` for each of them.
    """
    spaces = {"xmlns:gating": f"{_SCHEMAS}/gating", "xmlns:data-type": f"{_SCHEMAS}/datatypes"}
    root = Element("gating:Gating-ML", spaces)
    sites = {"": site}
    if site is None and fitted.alignment:
        sites = {f"_site_{at}": name for at, name in enumerate(fitted.alignment.sites)}
    for suffix, name in sites.items():
        for label, cluster in enumerate(fitted.clusters):
            rule = cluster.rule.at(name)
            gate = SubElement(
                root, "gating:RectangleGate", {"gating:id": f"cluster_{label}{suffix}"}
            )
            about = (
                f"{name}: " * bool(suffix) + f"{rule}{' (overlapping)' * (not cluster.separated)}"
            )
            SubElement(gate, "data-type:custom_info").text = _legal(about)
            for condition in rule.conditions:
                _add_dimension(gate, condition, fitted.reading)
    if not fitted.clusters:  # the schema allows no empty document
        SubElement(root, "data-type:custom_info").text = "No clusters were found."
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'
