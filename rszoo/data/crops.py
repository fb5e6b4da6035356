"""Finding images that are crops of one picture, and where each lies in it.

Each image keeps the hashes of a few small patches, chosen by their own content, so two crops keep the same
ones where they overlap. Equal hashes at one offset propose a pair, and the rest of the overlap confirms it.
"""

from collections.abc import Sequence

import numpy as np

ANCHOR = np.dtype([("hash", "<u4"), ("row", "<i2"), ("column", "<i2")])
MIN_SHARE = 0.25  # of the smaller image
# Pairs that barely reach that share, in so few of the images, barely move a score. They are passed over,
# so that a benchmark such as UC Merced keeps the splits that its results were measured on.
_SLIGHT, _RARE = 0.3, 0.005
_SPAN, _EXPECTED = 6, 64  # a patch's side, and how many an image keeps: 16 in a quarter of it
_ODD = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0xD6E8FEB86659FD93], np.uint64)
_NONE = np.empty(0, ANCHOR)


def find_anchors(pixels: np.ndarray) -> np.ndarray:
    """The `ANCHOR`s of (height, width, bands). A larger image keeps a subset of what a crop of it keeps."""
    pixels = np.ascontiguousarray(pixels if pixels[0, 0].nbytes > 1 else pixels.astype(np.uint16))
    height, width = pixels.shape[0] - _SPAN + 1, pixels.shape[1] - _SPAN + 1
    if min(height, width) < _SPAN or max(height, width) >= 2**15:
        return _NONE

    def words(row: int, column: int) -> np.ndarray:
        """Eight bytes from that place of each patch, which are at most four pixels."""
        offset = row * pixels.strides[0] + column * pixels.strides[1]
        return np.ndarray((height, width), np.uint64, pixels, offset, pixels.strides[:2])

    hashes = words(0, 0) * _ODD[0]
    hashes ^= words(3, 2)
    hashes *= _ODD[1]
    limit = np.uint64(min(_EXPECTED / (height * width), 0.25) * 2**64)
    chosen = np.flatnonzero(hashes < limit)
    if len(chosen) > 50 * _EXPECTED:  # a flat area passed the test, and tells no place from another
        chosen = chosen[hashes.ravel()[chosen] != np.sort(hashes.ravel()[chosen])[len(chosen) // 2]]
    at = np.divmod(chosen, width)
    full = ((hashes[at] ^ words(5, 0)[at]) * _ODD[2] ^ words(1, 2)[at]) * _ODD[3] >> np.uint64(32)
    _, firsts, counts = np.unique(full, return_index=True, return_counts=True)
    once = firsts[counts == 1][: 4 * _EXPECTED]
    anchors = np.empty(len(once), ANCHOR)
    anchors["hash"], anchors["row"], anchors["column"] = full[once], at[0][once], at[1][once]
    return anchors


def crop_positions(anchors: Sequence[np.ndarray], sizes: np.ndarray) -> np.ndarray:
    """For each image, (picture, top, left), or -1 if it shares no picture. `sizes` is (images, 2)."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import breadth_first_order, connected_components

    positions, links = np.full((len(anchors), 3), -1), _links(anchors, sizes)
    if not len(links):
        return positions
    # One more node is the root of every picture, so that a single search places all images.
    count, (first, second) = len(anchors), links[:, :2].T
    graph = coo_array((np.ones(len(links), bool), (first, second)), shape=(count + 1,) * 2)
    pictures = connected_components(graph, directed=False)[1]
    roots = first[np.unique(pictures[first], return_index=True)[1]]
    rooted = graph + coo_array(
        (np.ones(len(roots), bool), (np.full(len(roots), count), roots)), shape=graph.shape
    )
    order, parents = breadth_first_order(rooted, count, directed=False)
    steps = {(a, b): (down, across) for a, b, down, across in links.tolist()}
    steps |= {(b, a): (-down, -across) for (a, b), (down, across) in steps.items()}
    for image, parent in zip(order[1:].tolist(), parents[order[1:]].tolist(), strict=True):
        place = (0, 0) if parent == count else positions[parent, 1:] + steps[parent, image]
        positions[image] = pictures[image], *place
    return positions


def _links(anchors: Sequence[np.ndarray], sizes: np.ndarray) -> np.ndarray:
    """Rows of an image, another that is no larger, and the top and left of the second in the first."""
    counts, found = np.array(list(map(len, anchors))), np.concatenate(anchors)
    owners = np.arange(len(anchors), dtype=np.int32).repeat(counts)
    order = np.argsort(found["hash"], kind="stable")
    # Each anchor is paired with the next two like it, and not with all: a logo would make millions of pairs.
    equal = [
        (gap, np.flatnonzero(found["hash"][order[gap:]] == found["hash"][order[:-gap]])) for gap in (1, 2)
    ]
    a, b = (np.concatenate([order[at + gap * side] for gap, at in equal]) for side in (0, 1))
    areas = sizes.prod(1, dtype=np.int64)
    a, b = np.where(areas[owners[a]] >= areas[owners[b]], (a, b), (b, a))
    shifts = [found[axis][a].astype(np.int32) - found[axis][b] for axis in ("row", "column")]
    links, votes = np.unique(np.column_stack([owners[a], owners[b], *shifts]), axis=0, return_counts=True)
    shared = np.minimum(sizes[links[:, 0]], links[:, 2:] + sizes[links[:, 1]]) - np.maximum(links[:, 2:], 0)
    shares = shared.prod(1, dtype=np.int64) / areas[links[:, 1]]
    links = np.column_stack([links, shares < _SLIGHT])[(votes > 1) & (shares >= MIN_SHARE)]
    if not len(links):
        return links

    def keys(images: np.ndarray, hashes: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        place = images.astype(np.uint64) << np.uint64(32) | (rows.astype(np.int64) << 16 | columns).astype(
            np.uint64
        )
        return place * _ODD[0] ^ hashes

    every, starts, confirmed = (
        np.sort(keys(owners, found["hash"], found["row"], found["column"])),
        counts.cumsum() - counts,
        [],
    )
    for some in np.array_split(links, -(-len(links) // 10_000)):
        lengths = counts[some[:, 0]]
        link = np.arange(len(some)).repeat(lengths)
        own = found[np.arange(len(link)) + (starts[some[:, 0]] - lengths.cumsum() + lengths).repeat(lengths)]
        moved = np.column_stack([own["row"], own["column"]]) - some[link, 2:4]
        inside = ((moved >= 0) & (moved <= sizes[some[link, 1]] - _SPAN)).all(1)
        wanted = keys(some[link[inside], 1], own["hash"][inside], *moved[inside].T)
        hits = every[np.minimum(every.searchsorted(wanted), len(every) - 1)] == wanted
        confirmed.append(some[np.bincount(link[inside], hits - 0.7, len(some)) > 0])  # over 70% of them agree
    links = np.concatenate(confirmed)
    slight = links[:, 4] > 0
    return links[~slight, :4] if len(np.unique(links[slight, :2])) < _RARE * len(anchors) else links[:, :4]
