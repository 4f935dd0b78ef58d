"""Where rows lie: in host memory, or in an array library such as PyTorch or CuPy."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A NumPy array, or an array on some `Device`."""


@dataclass(frozen=True)
class Device:
    """An array API namespace and one of its devices."""

    xp: Any
    place: Any
    _constants: dict[Any, Array] = field(default_factory=dict, compare=False, repr=False)

    @property
    def remote(self) -> bool:
        """Whether its memory is not the host's. Libraries call the host's device some "CPU"."""
        return self is not HOST and "cpu" not in str(self.place).lower()

    def put(self, values: np.ndarray) -> Array:
        """A host array, here."""
        if self is HOST:
            return values
        return self.xp.asarray(np.array(values, order="C"), device=self.place)

    def constant(self, values: np.ndarray) -> Array:
        """`put` for a small array that every block needs. It is sent once, since sending waits."""
        if self is HOST:
            return values
        if (key := (values.shape, values.tobytes())) not in self._constants:
            self._constants[key] = self.put(values)
        return self._constants[key]

    def zeros(self, *shape: int) -> Array:
        """Float64 zeros, here."""
        return self.xp.zeros(shape, dtype=self.xp.float64, device=self.place)

    def empty(self, *shape: int) -> Array:
        """An uninitialised float64 array, here."""
        return self.xp.empty(shape, dtype=self.xp.float64, device=self.place)

    def widen(self, values: Array) -> Array:
        """`values` as float64. All products are taken in float64, which TF32 never touches."""
        if self is HOST:
            return values.astype(np.float64, copy=False)
        return self.xp.astype(values, self.xp.float64, copy=False)

    def less(self, rows: Array, origin: Array) -> Array:
        """rows − origin in float64, without a widened copy of rows that are floats."""
        floats = self is HOST or self.xp.isdtype(rows.dtype, "real floating")
        return (rows if floats else self.widen(rows)) - origin

    def __reduce__(self) -> str:
        """Only the host means the same in another process."""
        if self is not HOST:
            raise TypeError("Rows on a device cannot be pickled.")
        return "HOST"


HOST = Device(np, "cpu")


def device_of(data: object) -> Device:
    """The device of an array API array, and `HOST` for everything else."""
    if isinstance(data, np.ndarray | np.generic) or not hasattr(data, "__dlpack_device__"):
        return HOST
    if not hasattr(data, "device"):  # an Arrow array
        return HOST
    import array_api_compat

    return Device(array_api_compat.array_namespace(data), array_api_compat.device(data))


def beside(data: object, answer: np.ndarray) -> Array:
    """An answer that was worked out on the host, as the kind of array that `data` is."""
    return device_of(data).put(answer)


def to_host(values: Array) -> np.ndarray:
    """Any array or sequence as a NumPy array."""
    if device_of(values) is HOST:
        return np.asarray(values)
    return np.from_dlpack(untracked(values), device="cpu")


def untracked(values: Array) -> Array:
    """A tensor without its gradient history; any other array as it is."""
    return values.detach() if hasattr(values, "detach") else values
