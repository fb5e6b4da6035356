"""Recognising copies of an image: identical, rotated, mirrored, resized or saved again.

A fingerprint has two parts. `exact` is a hash of the pixels that is equal in all eight orientations. `signs`
are the signs of the 16×16 lowest frequencies of a grey thumbnail, which survive compression and resizing.
Mirroring an image flips the signs of its odd frequencies, and transposing it transposes them, so one
fingerprint serves for every orientation.
"""

import base64
import hashlib
from collections.abc import Iterator

import numpy as np
from PIL import Image

FINGERPRINT = np.dtype([("exact", "<u8"), ("signs", "u1", 32)])

_THUMBNAIL, _FREQUENCIES = 32, 16
_COSINES = np.cos(np.outer(np.arange(_FREQUENCIES), np.arange(_THUMBNAIL) + 0.5) * np.pi / _THUMBNAIL) / 4
# Of 256 signs. Unrelated images differ in about 128, the closest two tiles of EuroSAT in 29, and an aerial
# photograph saved again as JPEG nearly always in under 20.
MAX_DIFFERENCES = 26
# The median frequency must reach this share of the brightest value. In a blank tile it does not, and the
# signs are those of rounding errors, which different tiles share.
_MIN_TEXTURE = 0.002
_TABLES = 48


def fingerprint(pixels: np.ndarray) -> np.ndarray:
    """One `FINGERPRINT` for (height, width, bands). An image with no texture gets all-zero `signs`."""
    total = pixels.astype(np.float32) @ np.linspace(1, 1.5, pixels.shape[2], dtype=np.float32)
    thumbnail = np.asarray(Image.fromarray(total).resize((_THUMBNAIL,) * 2, Image.Resampling.BILINEAR))
    # One bright speck would set every sign, and make all calm seas with a speck in the corner alike.
    ordered = np.sort(thumbnail, axis=None)
    thumbnail = thumbnail.clip(ordered[len(ordered) // 20], ordered[-1 - len(ordered) // 20])
    spectrum = _COSINES @ thumbnail @ _COSINES.T
    textured = np.median(np.abs(spectrum)) > _MIN_TEXTURE * np.abs(thumbnail).max()
    return np.array((_exact_hash(pixels), np.packbits((spectrum > 0) & textured)), FINGERPRINT)


def _exact_hash(pixels: np.ndarray) -> int:
    """Hashes only the orientations whose top edge sorts first, which is nearly always one."""
    views = [np.rot90(side, quarters) for side in (pixels, pixels[:, ::-1]) for quarters in range(4)]
    edges = [view[0].tobytes() for view in views]
    first = min(edges)
    digests = (hashlib.sha256(v.tobytes()).digest() for v, e in zip(views, edges, strict=True) if e == first)
    return int.from_bytes(min(digests)[:8])


def pack(fingerprints: np.ndarray) -> str:
    return base64.b64encode(np.unique(fingerprints.view(f"V{FINGERPRINT.itemsize}")).tobytes()).decode()


def unpack(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), FINGERPRINT)


def group_copies(fingerprints: np.ndarray) -> np.ndarray:
    """A number for each image, shared by the copies of one picture."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    everyone, textured = np.arange(len(fingerprints)), np.flatnonzero(fingerprints["signs"].any(axis=1))
    _, first, same = np.unique(fingerprints["exact"], return_index=True, return_inverse=True)
    links = [np.stack([everyone, first[same]])]
    # Equal signs are linked here, so that a thousand copies do not make a million pairs below.
    signs, first, same = np.unique(
        fingerprints["signs"][textured], axis=0, return_index=True, return_inverse=True
    )
    links.append(textured[np.stack([np.arange(len(textured)), first[same.ravel()]])])
    links += [textured[first[pairs]] for pairs in _near_pairs(signs)]
    rows, columns = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(len(rows), bool), (rows, columns)), shape=(len(fingerprints),) * 2)
    return connected_components(graph, directed=False)[1]


def has_copy_in(fingerprints: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each of `fingerprints`, whether `others` holds the same picture."""
    if not len(others):
        return np.zeros(len(fingerprints), bool)
    groups = group_copies(np.concatenate([fingerprints, others]))
    return np.isin(groups[: len(fingerprints)], groups[len(fingerprints) :])


def _near_pairs(signs: np.ndarray) -> Iterator[np.ndarray]:
    """Pairs (2, n) that are close in some orientation, by locality-sensitive hashing, in near-linear time.

    Each table files the images under a few of their signs, and only those filed together are compared. A
    pair that differs in 20 signs is missed by all tables about once in a million times.
    """
    count = len(signs)
    if count < 2:
        return
    grid = np.unpackbits(signs, axis=1).reshape(count, _FREQUENCIES, _FREQUENCIES)
    odd = (np.arange(_FREQUENCIES) % 2).astype(np.uint8)
    flips = [rows * odd[:, None] ^ columns * odd for rows in (0, 1) for columns in (0, 1)]
    turned = [np.packbits((g ^ flip).reshape(count, -1), axis=1) for g in (grid, grid.mT) for flip in flips]
    variants = np.concatenate(turned)  # the first `count` are the images as they are
    words, octets = variants.view(np.uint64), np.ascontiguousarray(variants.T)
    width = min(max(count.bit_length() + 2, 12), 24)
    rng = np.random.default_rng(0)
    for _ in range(_TABLES):
        keys = np.zeros(len(variants), np.int32)
        for bit in rng.choice(np.arange(1, _FREQUENCIES**2), width, replace=False).tolist():
            keys = keys << 1 | octets[bit // 8] >> (7 - bit % 8) & 1
        filed = np.argsort(keys[:count])
        sizes = np.bincount(keys[:count], minlength=1 << width)
        starts, lengths = (sizes.cumsum() - sizes)[keys], sizes[keys]
        queries = np.arange(len(variants)).repeat(lengths)
        found = filed[np.arange(len(queries)) + (starts - lengths.cumsum() + lengths).repeat(lengths)]
        other = queries % count < found
        queries, found = queries[other], found[other]
        close = np.bitwise_count(words[queries] ^ words[found]).sum(axis=1) <= MAX_DIFFERENCES
        yield np.stack([queries[close] % count, found[close]])
