"""Draw a larger sample where all rows' histograms show a cluster that is too rare for this one."""

from isc_dask.backends.backend import Backend
from isc_dask.model.region import Region
from isc_dask.model.settings import Settings
from isc_dask.pipeline.sampling import Sampled, draw_sample
from isc_dask.pipeline.search import search
from isc_dask.search.boxes.find import explained
from isc_dask.search.density.peaks import on_level_plateau
from isc_dask.search.density.significance import valley_z
from isc_dask.search.nodes import Candidates

BUMP_ROWS = 300  # of the faintest bump, in a sample that has grown to follow it


def _faint_seeds(found: Sampled) -> list[Region]:
    # Growing the sample costs a pass, so a bump at the very edge of significance does not count.
    beyond_doubt = valley_z(found.bins.n_columns) ** 2 / 2
    sure = [seed for seed in found.seeds if found.again and seed.evidence > beyond_doubt]
    return [seed for seed in sure if 2 * found.rate * seed.mass < BUMP_ROWS]


def grown(found: Sampled, candidates: Candidates) -> Sampled | None:
    """The larger sample, if the search of this one has left a faint bump to be followed.

    A tree's columns are full of small lumps. There, bumps count only if most of them stand on a
    level plateau and were too rare to have had their chance.
    """
    ample = [region for region in candidates.regions if 2 * region.mass > BUMP_ROWS]
    seeds = [seed for seed in _faint_seeds(found) if not explained(seed, ample)]
    lumpy = {column for tree in candidates.trees for column in tree.space.columns.tolist()}
    counts, edges = found.bins.level_spikes(found.table), found.bins.edges

    def stands_out(seed: Region) -> bool:
        column, _, _, mean, sd, *_ = seed.windows[0]
        unseen = 10 * found.rate * seed.mass < BUMP_ROWS
        return unseen and on_level_plateau(counts[column], edges[column], mean, sd)

    if 2 * sum(map(stands_out, seeds)) <= len(seeds):
        seeds = [seed for seed in seeds if lumpy.isdisjoint(seed.columns)]
    if not (seeds and found.again):
        return None
    return found.again(BUMP_ROWS / min(seed.mass for seed in seeds))


def final_sample(backend: Backend, settings: Settings) -> Sampled:
    """The sample that a fit would end with."""
    found = draw_sample(backend, settings)
    if not _faint_seeds(found):
        return found
    return grown(found, search(backend, found, settings).candidates) or found
