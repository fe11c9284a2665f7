"""Format version 2: every key that a store holds, and its type.

A new field gets a key here and a default in its record, which earlier stores then take. Any
other change needs a new version and a migration.
"""

from isc_dask.io.store.records import (
    ARRAY,
    BOOL,
    FLOAT,
    INT,
    PARAMETER,
    STR,
    dict_of,
    optional,
    plain,
    record,
    tuple_of,
)
from isc_dask.model.assigner import Assigner, Borders, BoxTables, Scores, Space, Tree
from isc_dask.model.bins import Bins
from isc_dask.model.cluster import SubspaceCluster
from isc_dask.model.described import Described
from isc_dask.model.fitted import Alignment, Bell, Fitted, SiteProfiles
from isc_dask.model.levels import DenseRegion, Level, Preference
from isc_dask.model.reading import Reading
from isc_dask.model.rules import Condition, Rule
from isc_dask.model.scatter import Scatter
from isc_dask.model.sites import LocalCluster, Site, Traffic
from isc_dask.model.summary import Cells, Strata, Summary

VERSION = 2

_INTS, _STRS = tuple_of(INT), tuple_of(STR)
_BOUNDS = dict_of(STR, tuple_of(FLOAT))

_BINS = record(Bins, edges=ARRAY, means=ARRAY, single=ARRAY, spikes=ARRAY, n_bins=ARRAY)
_BOXES = record(BoxTables, starts=ARRAY, windows=ARRAY, scores=ARRAY, priors=ARRAY, overlaps=ARRAY)
_SPACE = record(Space, columns=ARRAY, coordinates=ARRAY, projection=optional(ARRAY))
_TREE = record(
    Tree,
    space=_SPACE,
    centres=ARRAY,
    reaches=ARRAY,
    groups=ARRAY,
    nodes=ARRAY,
    joins=ARRAY,
    scores=optional(record(Scores, weights=ARRAY, offsets=ARRAY)),
    borders=optional(record(Borders, axes=ARRAY, cuts=ARRAY)),
    parent=INT,
    outside=_INTS,
)
_ASSIGNER = record(
    Assigner,
    bins=_BINS,
    boxes=_BOXES,
    trees=tuple_of(_TREE),
    clusters=ARRAY,
    within=ARRAY,
    precedence=ARRAY,
    fences=optional(ARRAY),
)
_CONDITIONS = tuple_of(
    record(
        Condition,
        column=STR,
        low=FLOAT,
        high=FLOAT,
        closed=BOOL,
        or_missing=BOOL,
        flag=BOOL,
        levels=_STRS,
    )
)
_RULE = record(
    Rule, conditions=_CONDITIONS, placeholders=tuple_of(FLOAT), by_site=dict_of(STR, _CONDITIONS)
)
_CLUSTER = record(
    SubspaceCluster,
    id=INT,
    dimensions=_INTS,
    columns=_STRS,
    bounds=_BOUNDS,
    size=INT,
    n_labelled=INT,
    parents=_INTS,
    strength=FLOAT,
    separated=BOOL,
    stability=optional(FLOAT),
    rule_precision=FLOAT,
    rule_recall=FLOAT,
    rule=_RULE,
    usual_levels=dict_of(STR, _STRS),
)
_PREFERENCE = record(
    Preference,
    dimension=INT,
    column=STR,
    significance=FLOAT,
    eps=FLOAT,
    min_samples=FLOAT,
    n_preferring=INT,
)
_REGION = record(
    DenseRegion,
    dimensions=_INTS,
    bounds=_BOUNDS,
    size=INT,
    eps=FLOAT,
    min_samples=FLOAT,
    quality=FLOAT,
    jitter=FLOAT,
)
_LEVEL = record(
    Level,
    level=INT,
    clusters=tuple_of(_REGION),
    dimensions=_INTS,
    eps=dict_of(STR, FLOAT),
    min_samples=dict_of(STR, FLOAT),
    quality=FLOAT,
    jitter=FLOAT,
)
_LOCAL_CLUSTER = record(
    LocalCluster,
    bounds=_BOUNDS,
    size=INT,
    became=optional(INT),
    refined_size=INT,
    included=_STRS,
    excluded=_STRS,
)
_SITE = record(
    Site,
    name=STR,
    n_rows=INT,
    sizes=_INTS,
    local_clusters=tuple_of(_LOCAL_CLUSTER),
    only_here=_INTS,
)
_STRATA = record(Strata, keys=ARRAY, counts=ARRAY, totals=ARRAY, edges=optional(ARRAY))
_CELLS = record(
    Cells, view=ARRAY, columns=ARRAY, keys=ARRAY, sizes=ARRAY, ranges=ARRAY, loadings=ARRAY
)
_SUMMARY = record(Summary, histograms=ARRAY, strata=_STRATA, cells=tuple_of(_CELLS), copies=INT)

PARAMS = dict_of(STR, PARAMETER)
FITTED = record(
    Fitted,
    columns=_STRS,
    named=BOOL,
    n_rows=INT,
    clusters=tuple_of(_CLUSTER),
    assigner=_ASSIGNER,
    histograms=ARRAY,
    profiles=tuple_of(ARRAY),
    leaf_sizes=ARRAY,
    preferences=tuple_of(_PREFERENCE),
    levels=tuple_of(_LEVEL),
    summary=_SUMMARY,
    next_id=INT,
    sites=tuple_of(_SITE),
    traffic=dict_of(STR, record(Traffic, bytes_sent=INT, bytes_received=INT, rounds=INT)),
    alignment=optional(record(Alignment, sites=_STRS, scales=ARRAY, shifts=ARRAY)),
    skipped=dict_of(STR, STR),
    notes=_STRS,
    reading=plain(Reading.record, Reading.from_record),
    scatters=tuple_of(record(Scatter, x=INT, y=INT, only=optional(INT), cells=ARRAY)),
    calibrated=optional(_BOXES),
    bell=optional(record(Bell, space=_SPACE, covariance=ARRAY)),
    site_profiles=optional(record(SiteProfiles, sizes=ARRAY, quartiles=ARRAY)),
    sources=_STRS,
    described=tuple_of(record(Described, column=STR, levels=_STRS, figures=ARRAY)),
)
