"""Rows that `partial_fit` has accepted but not yet learned: many at once cost as one does."""

import numpy as np

from quadric.data.batch import Batch
from quadric.data.rows import Data, Rows

_MOST_CELLS = 1 << 17


class Waiting:
    """A bounded queue of rows that cannot fail to be learned: finite, and of known classes."""

    def __init__(self, labels: np.ndarray, width: int) -> None:
        self.rows: list[bytes] = []
        self._labels, self._shape, self._room = labels, (1, width), _MOST_CELLS // width
        self._codes: list[int] = []
        self._code_of: dict[object, int] = {}

    def takes(self, X: Data, y: Data, classes: Data) -> bool:
        """Queue a single row if it is plain and there is room, and say whether it was."""
        if type(X) is not np.ndarray or X.shape != self._shape or X.dtype.kind != "f":
            return False
        self._code_of = self._code_of or {label: k for k, label in enumerate(self._labels.tolist())}
        try:
            (label,) = (0,) if y is None else y.tolist() if type(y) is np.ndarray else y
            code = self._code_of[label]
            if classes is not None and not self._code_of.keys() >= set(classes):
                return False
        except (KeyError, TypeError, ValueError):
            return False
        X = X.astype(np.float64, copy=False)
        if len(self.rows) >= self._room or isinstance(y, str) or not np.vdot(X, X) < 1e200:
            return False
        self.rows.append(X.tobytes())
        self._codes.append(code)
        return True

    def batch(self) -> Batch:
        """The queued rows."""
        array = np.frombuffer(b"".join(self.rows)).reshape(len(self.rows), -1)
        return Batch(Rows(array.shape, array), self._labels, np.array(self._codes, np.int32))

    def clear(self) -> None:
        """Forget the queued rows, once they are learned."""
        self.rows, self._codes = [], []
