"""Searches the slots of a faiss fast-scan index that a filter selects."""

from collections.abc import Callable
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from rickhouse.domain.vectors import Vectors
from rickhouse.embedded.index.change_log_replica import Keys, Mask

SLOTS_PER_BLOCK = 32
# Each code covers two coordinates.
BITS_PER_CODE = 4
# In a block, each code position has a row of 16 bytes. Byte i has the code of slot `_SLOTS_BY_COLUMN[i]` in
# its low bits, and that of the slot 16 later in its high bits.
_SLOTS_BY_COLUMN = np.array([0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15])
_COLUMNS_BY_SLOT = _SLOTS_BY_COLUMN.argsort()
_COLUMN_COUNT = len(_SLOTS_BY_COLUMN)
# Copying one slot takes about as long as scanning this many.
_SCANS_PER_COPY = 100
# Limits the memory of a copy.
_MAX_COPIED_FRACTION = 0.5

Blocks = NDArray[np.uint8]


class FilteredCodes:
    """The slots of `index` that are in `slot_mask`. Valid until `index` changes.

    A search scans every slot under a bitmap. Once those scans cost as much as copying the selected slots,
    which for a rare filter is immediately, the slots are copied to a smaller index from `build_index`.
    """

    def __init__(self, index: Any, slot_mask: Mask, build_index: Callable[[Blocks, int], Any]) -> None:
        self._index, self._slot_mask, self._build_index = index, slot_mask, build_index
        self._selected_count = int(np.count_nonzero(slot_mask))
        self._selector = faiss.IDSelectorBitmap(np.packbits(slot_mask, bitorder="little"))
        self._scanned_count = 0
        # The original slot of each slot of the copy, or None before the copy.
        self._copied_slots: Keys | None = None

    def search(self, queries: Vectors, depth: int) -> tuple[Vectors, Keys]:
        """Return the `depth` highest estimated cosines for each query, and their slots.

        If fewer than `depth` slots are selected, the remaining results have slot -1.
        """
        self._scanned_count += len(queries) * len(self._slot_mask)
        if self._copied_slots is None and self._should_copy():
            slots = self._slot_mask.nonzero()[0]
            self._index = self._build_index(_copy_slots(get_blocks(self._index), slots), len(slots))
            self._copied_slots = slots
        needs_selector = self._selected_count < self._index.ntotal
        parameters = faiss.SearchParameters(sel=self._selector) if needs_selector else None
        scores, slots = self._index.search(queries, depth, params=parameters)
        if self._copied_slots is not None:
            slots = np.where(slots < 0, -1, self._copied_slots[slots])
        return scores, slots

    def _should_copy(self) -> bool:
        is_small = self._selected_count <= _MAX_COPIED_FRACTION * len(self._slot_mask)
        return is_small and self._scanned_count >= _SCANS_PER_COPY * self._selected_count


def get_blocks(index: Any) -> Blocks:
    """Return a view of the codes in faiss's memory, with one row per block."""
    block_bytes = index.M2 * SLOTS_PER_BLOCK // 2
    flat: Blocks = faiss.rev_swig_ptr(index.codes.get(), index.ntotal2 // SLOTS_PER_BLOCK * block_bytes)
    return flat.reshape(-1, block_bytes)


def _copy_slots(blocks: Blocks, slots: Keys) -> Blocks:
    """Return new blocks with the codes of `slots`, in order. The last block is padded with slot 0."""
    block_numbers, offsets = np.divmod(np.pad(slots, (0, -len(slots) % SLOTS_PER_BLOCK)), SLOTS_PER_BLOCK)
    halves, columns = offsets // _COLUMN_COUNT, _COLUMNS_BY_SLOT[offsets % _COLUMN_COUNT]
    # One row for each slot, and one byte for each of its codes.
    codes = blocks.reshape(len(blocks), -1, _COLUMN_COUNT)[block_numbers, :, columns]
    codes >>= (halves * BITS_PER_CODE).astype(np.uint8)[:, None]
    codes &= 2**BITS_PER_CODE - 1
    low_codes, high_codes = codes.reshape(-1, 2, _COLUMN_COUNT, codes.shape[1]).swapaxes(0, 1)
    packed: Blocks = (low_codes | high_codes << BITS_PER_CODE)[:, _SLOTS_BY_COLUMN]
    return packed.swapaxes(1, 2).reshape(len(packed), -1)
