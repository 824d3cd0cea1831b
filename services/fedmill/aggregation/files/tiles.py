"""The model's values cut into tiles: the columns that are in memory together.

Tile bounds depend only on the model, the rule and the number of updates, never on threads or shards.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from fedmill_client.wire.dtypes import FLOATS
from fedmill_client.wire.header import Header
from fedmill_client.wire.patterns import matches

Group = Literal["weights", "buffers", "integers", "auxiliary", "auxiliary_integers", "frozen"]
MAX_WIDTH = 1 << 18
MATRIX_BYTES = 16 << 20
"""For a kernel that needs every row of a tile at once."""


class Piece(NamedTuple):
    """``size`` values of one tensor, from ``start`` in row-major order, at ``column`` of their tile."""

    name: str
    start: int
    size: int
    column: int


@dataclass(eq=False)
class Tile:
    """Pieces of one group and one type: a part of a large tensor, or several small ones."""

    group: Group
    dtype: str
    pieces: list[Piece] = field(default_factory=list)
    width: int = 0

    def add(self, name: str, start: int, size: int) -> None:
        self.pieces.append(Piece(name, start, size, self.width))
        self.width += size

    def name_at(self, column: int) -> str:
        return next(piece.name for piece in self.pieces if column < piece.column + piece.size)

    @property
    def is_float(self) -> bool:
        """Whether the tile is part of the one vector that norms and distances span."""
        return self.group in ("weights", "buffers")

    @property
    def is_auxiliary(self) -> bool:
        return self.group in ("auxiliary", "auxiliary_integers")


def width_for(rows: int, value_bytes: int = 4) -> int:
    """The widest tile of which that many rows fit in memory together."""
    return max(1, min(MAX_WIDTH, MATRIX_BYTES // (rows * value_bytes)))


def group_tensors(
    model: Header, frozen: Sequence[str], buffers: Sequence[str], auxiliary: Sequence[str] = ()
) -> dict[str, Group]:
    def group(name: str, dtype: str) -> Group:
        if matches(name, frozen):
            return "frozen"
        if matches(name, auxiliary):
            return "auxiliary" if dtype in FLOATS else "auxiliary_integers"
        return "integers" if dtype not in FLOATS else "buffers" if matches(name, buffers) else "weights"

    return {name: group(name, entry.dtype) for name, entry in model.entries.items()}


def cut(model: Header, groups: dict[str, Group], floats: int, integers: int) -> list[Tile]:
    """Tiles of at most those widths, in the order in which their first values stand in ``model``."""
    tiles: list[Tile] = []
    filling: dict[tuple[Group, str], Tile] = {}
    for name, entry in model.entries.items():
        key, count = (groups[name], entry.dtype), entry.count
        width = MAX_WIDTH if groups[name] == "frozen" else floats if entry.dtype in FLOATS else integers
        if count > min(width // 4, 1 << 15):
            for start in range(0, count, width):
                tiles.append(Tile(*key))
                tiles[-1].add(name, start, min(width, count - start))
        elif count:
            if key not in filling or filling[key].width + count > width:
                filling[key] = Tile(*key)
                tiles.append(filling[key])
            filling[key].add(name, 0, count)
    return tiles


def divide(tiles: Iterable[Tile], parts: int) -> list[list[Tile]]:
    """That many groups of consecutive tiles, of about equal width. Some may be empty."""
    tiles = list(tiles)
    total, done = sum(tile.width for tile in tiles), 0
    shares: list[list[Tile]] = [[] for _ in range(parts)]
    for tile in tiles:
        shares[(done + tile.width // 2) * parts // total].append(tile)
        done += tile.width
    return shares
