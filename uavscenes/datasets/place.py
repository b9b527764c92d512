"""Place recognition."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch.utils.data import Dataset

from ..arrays import Int64
from ..errors import MissingDataError, UsageError
from ..geometry.view import Size
from ..release.catalogue import PLACE_RADIUS
from ..release.places import Places, modality_fields
from ..release.selection import Root, Selection
from .base import FrameDataset
from .collate import collate
from .fields import Arrays, FieldReader
from .placement import Framing
from .point_steps import PointSteps
from .tensors import Sample, Transform


class PlaceRecognitionDataset(FrameDataset):
    """Samples of `image`, `points` or both, by `modality`, with their `index` and UTM `position` from RTK.

    `database` and `queries` are indices of samples; in the train split each is all of them. The train split is the
    first half of each run and the test split the last; `all` takes whole runs. The argument `database` names
    the database's runs, by default the paper's or else the first. The other arguments are those of
    `ImageSegDataset` and `LidarSegDataset`.
    """

    def __init__(
        self,
        root: Root,
        split: str = "train",
        *,
        sequences: Iterable[str] | None = None,
        modality: str = "camera",
        database: Iterable[str] | None = None,
        size: Size = 224,
        crop: int | None = None,
        augment: bool = False,
        normalize: bool = True,
        upright: bool = False,
        voxel_size: float | None = None,
        up: ArrayLike | None = None,
        transform: Transform | None = None,
    ) -> None:
        # No mirroring: it would show a place that does not exist.
        framing, fields = Framing(size, crop, split == "train", jitter=augment), modality_fields(modality)
        steps = PointSteps(upright, augment, voxel_size, mirror=False)
        selection = Selection(root, "place", split, (*fields, "rtk"), sequences=sequences)
        super().__init__(selection, fields, framing, steps, up=up, normalize=normalize, transform=transform)
        self._places = places = Places(selection, database)
        self.database, self.queries, self.positions = places.database, places.queries, places.utm

    def positives(self, index: int, radius: float = PLACE_RADIUS) -> Int64:
        """The database's samples within `radius` metres of sample `index`, horizontally, other than itself."""
        index = range(len(self))[index]
        near = self.database[self._tree.query_ball_point(self._places.positions[index], radius, return_sorted=True)]
        return near[near != index]

    def tuples(
        self, negatives: int = 10, *, positive_radius: float = 10, negative_radius: float = PLACE_RADIUS
    ) -> PlaceTuples:
        """A dataset for triplet and contrastive losses."""
        return PlaceTuples(self, negatives, positive_radius, negative_radius)

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self._places.positions[self.database])

    def _arrays(self, index: int, reader: FieldReader) -> Arrays:
        index = range(len(self))[index]
        return reader.read(self.fields) | {"index": np.array(index), "position": self.positions[index].copy()}


class PlaceTuples(Dataset[list[Sample]]):
    """For each query that can have one, a list of samples: itself, a positive, and distinct negatives, drawn anew."""

    def __init__(
        self, places: PlaceRecognitionDataset, negatives: int, positive_radius: float, negative_radius: float
    ) -> None:
        if negatives < 0 or not 0 < positive_radius <= negative_radius:
            raise UsageError("tuples need negatives >= 0 and 0 < positive_radius <= negative_radius")
        self.places, self._negatives, self._radii = places, negatives, (positive_radius, negative_radius)
        pools = (map(len, self.pools(query)) for query in places.queries.tolist())
        self.queries = places.queries[np.array([near > 0 and far >= negatives for near, far in pools], bool)]
        if not len(self.queries):
            raise MissingDataError(
                f"{places.selection.data.root}: none of the {len(places.queries)} queries has a frame within "
                f"{positive_radius} m and {negatives} beyond {negative_radius} m"
            )

    def __len__(self) -> int:
        return len(self.queries)

    def __getitem__(self, index: int) -> list[Sample]:
        query = int(self.queries[index])
        near, far = self.pools(query)
        drawn = (pool[torch.randperm(len(pool))[:count].numpy()] for pool, count in ((near, 1), (far, self._negatives)))
        return [self.places[member] for member in (query, *np.concatenate(list(drawn)).tolist())]

    @staticmethod
    def collate(tuples: Sequence[list[Sample]]) -> Sample:
        """One batch of all the samples, tuple after tuple."""
        return collate([sample for members in tuples for sample in members])

    def pools(self, query: int) -> tuple[Int64, Int64]:
        """The samples that can be the query's positive, and its negatives."""
        near, not_far = (self.places.positives(query, radius) for radius in self._radii)
        far = np.zeros(len(self.places), bool)
        far[self.places.database] = True
        far[not_far] = far[query] = False
        return near, np.flatnonzero(far)
