"""Making groups: from links between samples, and from where they lie."""

from collections.abc import Iterable

import numpy as np

_WHOLE = 0.8  # of a class. A group that holds more leaves too little for the other side of a split.
_BLOCKS = 8  # the most along a side, when such a group is cut


def joined(groups: np.ndarray, links: Iterable[np.ndarray]) -> np.ndarray:
    """`groups`, numbered from 0, once those of each pair of samples in `links`, (2, pairs), are one."""
    groups = np.unique(groups, return_inverse=True)[1]
    for pairs in links:
        first, second = groups[pairs]
        if (first != second).any():
            from scipy.sparse import coo_array
            from scipy.sparse.csgraph import connected_components

            graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(len(groups),) * 2)
            groups = connected_components(graph, directed=False)[1][groups]
    return groups


def links_of(keys: np.ndarray, members: np.ndarray | None = None) -> np.ndarray:
    """Pairs that join the samples with equal `keys`. Those may be the keys of some `members` alone."""
    members = np.arange(len(keys)) if members is None else members
    _, firsts, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return np.stack([members, members[firsts[which.ravel()]]])


def ranks_within(keys: np.ndarray, lots: np.ndarray) -> np.ndarray:
    """Each one's place, by its lot, among those with its key."""
    order, ranks = np.lexsort((lots, keys)), np.empty(len(keys), np.int64)
    ranks[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
    return ranks


def too_large(groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each sample, whether its group holds nearly all of some class, or of everything."""
    cells, counts = np.unique(np.stack([groups, labels]), axis=1, return_counts=True)
    whole = (counts > _WHOLE * np.bincount(labels)[cells[1]]) & (counts > 1)
    return np.isin(groups, cells[0, whole])


def block_links(
    centres: np.ndarray, sizes: np.ndarray, groups: np.ndarray, members: np.ndarray
) -> Iterable[np.ndarray]:
    """Pairs that join `members` in blocks, for each of their groups. A block is about four samples wide."""
    for group in np.unique(groups[members]):
        own = members[groups[members] == group]
        offsets = centres[own] - centres[own].min(0)
        extent = np.maximum(offsets.max(0), 1e-12)
        count = np.clip(np.rint(extent / (4 * np.median(sizes[own], 0))), 2, _BLOCKS)
        yield links_of(np.minimum(offsets / extent * count, count - 1).astype(int), own)


def group_points(points: np.ndarray, labels: np.ndarray, reach: float | None = None) -> np.ndarray:
    """Points, (count, 2), within `reach` of each other are one group; blocks, if that joins too many.

    By default the reach is a few times the usual distance to the nearest point.
    """
    from scipy.spatial import KDTree

    places, firsts, which = np.unique(points, axis=0, return_index=True, return_inverse=True)
    alone = which.ravel()
    if len(places) < 3:
        return alone
    distances, nearest = KDTree(places).query(places, min(9, len(places)))
    spacing = np.median(distances[:, 1])
    own, rank = np.nonzero(distances <= (reach or 3.5 * spacing))
    groups = joined(alone, [firsts[np.stack([own, nearest[own, rank]])]])
    # A patch of one class is one polygon, whose pixels cannot test each other. A region can be cut.
    mixed = np.unique(np.stack([groups, labels]), axis=1)[0]
    cut = too_large(groups, labels) & (np.bincount(mixed)[groups] > 1)
    kept = np.flatnonzero(~cut)
    blocks = block_links(points, np.full(points.shape, spacing), groups, np.flatnonzero(cut))
    return joined(alone, [links_of(groups[kept], kept), *blocks])
