"""What each site found, held and sent."""

from dataclasses import dataclass

FEWEST_SHOWN = 3  # figures about fewer rows would link their values across columns


@dataclass(frozen=True)
class LocalCluster:
    """A cluster that one site found alone, and the id of the global cluster that it `became`.

    `became` is None if its rows dissolved into noise. `size` and `refined_size` are its rows at
    this site before and after refinement, which also `included` and `excluded` columns.
    """

    bounds: dict[str, tuple[float, float]]
    size: int
    became: int | None
    refined_size: int
    included: tuple[str, ...]
    excluded: tuple[str, ...]


@dataclass(frozen=True)
class Site:
    """`sizes[i]` is this site's members of cluster `i`; `only_here` has ids of clusters."""

    name: str
    n_rows: int
    sizes: tuple[int, ...]
    local_clusters: tuple[LocalCluster, ...]
    only_here: tuple[int, ...]

    @property
    def n_clusters(self) -> int:
        return sum(size > 0 for size in self.sizes)


@dataclass(frozen=True)
class Traffic:
    """Compressed bytes of a site's answers and of the questions to it; zero within one process."""

    bytes_sent: int = 0
    bytes_received: int = 0
    rounds: int = 0
