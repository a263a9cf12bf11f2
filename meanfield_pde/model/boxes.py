"""Classes for a law of independent entries: boxes, made by halving the one that spreads most."""

import heapq
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from meanfield_pde.model.entries import LEVELS, SLAB, ZERO, Entry, Piece
from meanfield_pde.model.row_laws import Box, IndependentEntries

_LIGHTEST = 1 / 32  # of a class, against their mean, so that a simulation has rows in each
_ROUNDS = 200


def in_classes(entries: tuple[Entry, ...], disjoint: bool, count: int) -> IndependentEntries:
    """Return the law in `count` classes at most, or in enough to tell its components apart."""
    law = IndependentEntries(entries, disjoint, ())
    boxes = _patterns(law, count)
    for column in range(len(entries)):  # so that the classes' means span the components
        heaviest = max((box for box in boxes if box[column].high), key=law.probability)
        boxes.remove(heaviest)
        if heaviest[column].low < 0:
            zero, heaviest = _halves(law, heaviest, column)
            boxes.append(zero)
        boxes += _halves(law, heaviest, column)
    boxes = _split(law, boxes, count)
    for column in range(len(entries)):
        _lloyd(law, boxes, column, _LIGHTEST / count)
    means, _, _ = replace(law, boxes=tuple(boxes)).summary()
    return replace(law, boxes=tuple(boxes[i] for i in np.lexsort(-means.T[::-1])))


def _patterns(law: IndependentEntries, count: int) -> list[Box]:
    """Return a box for each pattern of zeros, if they are few enough."""
    p = len(law.entries)
    if law.disjoint:
        boxes = [[SLAB if i == j else ZERO for j in range(p)] for i in range(p + 1)]
        return boxes if law.probability(boxes[-1]) > 1e-13 else boxes[:-1]
    choices = [(ZERO, SLAB) if entry.sparsity < 1 else (SLAB,) for entry in law.entries]
    if 2 ** sum(len(pieces) - 1 for pieces in choices) + p > count:
        return [[entry.whole for entry in law.entries]]
    return list(map(list, product(*choices)))


def _halves(law: IndependentEntries, box: Box, column: int) -> list[Box]:
    """Split an entry of a box: its zero from its other values, or else at its mean."""
    entry, piece = law.entries[column], box[column]
    cut = 0 if piece.low < 0 else entry.level_of(entry.mean_and_variance(piece)[0])
    parts = Piece(piece.low, cut), Piece(cut, piece.high)
    return [[*box[:column], part, *box[column + 1 :]] for part in parts]


def _split(law: IndependentEntries, boxes: list[Box], count: int) -> list[Box]:
    heap: list[tuple[float, Box, int]] = []
    whole: list[Box] = []

    def push(box: Box) -> None:
        variances = [variance for _, variance in map(Entry.mean_and_variance, law.entries, box)]
        spread = round(law.probability(box) * sum(variances), 12)  # mirror images tie
        heapq.heappush(heap, (-spread, box, int(np.round(variances, 9).argmax())))

    for box in boxes:
        push(box)
    while heap and heap[0][0] and len(heap) + len(whole) < count:
        _, box, column = heapq.heappop(heap)
        halves = _halves(law, box, column)
        is_empty = any(half[column].low == half[column].high for half in halves)
        if is_empty or min(map(law.probability, halves)) < _LIGHTEST / count:
            whole.append(box)
        else:
            for half in halves:
                push(half)
    return whole + [box for _, box, _ in heap]


def _lloyd(law: IndependentEntries, boxes: list[Box], column: int, lightest: float) -> None:
    """Run Lloyd's iteration, in place, on the boxes in which this entry alone is not zero."""
    entry = law.entries[column]
    line = [box for box in boxes if box[column].low >= 0 and box.count(ZERO) == len(box) - 1]
    line.sort()
    if len(line) < 3 or sum(box[column].high - box[column].low for box in line) < LEVELS:
        return
    cuts = np.array([*(box[column].low for box in line), LEVELS])
    share = law.probability(line[0]) / entry.probability(line[0][column])
    for _ in range(_ROUNDS):
        moved = entry.recentred(cuts)
        if share * entry.probability(Piece(0, np.diff(moved).min())) < lightest:
            break
        cuts = moved
    for box, ends in zip(line, pairwise(cuts.tolist()), strict=True):
        box[column] = Piece(*ends)
