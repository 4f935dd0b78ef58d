"""Where rows lie: in host memory, or in an array library such as PyTorch, JAX or CuPy.

Code that takes a `Device` keeps to the array API, and never assigns into an array: JAX's are
immutable.
"""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from quadric.errors import InputError

Array: TypeAlias = Any
"""A NumPy array, or an array on some `Device`."""

BLOCK_CELLS = 1 << 26
"""The size of a block on a device: large enough to keep a GPU busy, and 512 MB in float64."""

_NUMPY_TYPES = (
    *("float64", "float32", "float16", "bool", "complex128", "complex64"),
    *(f"{sign}int{bits}" for bits in (64, 32, 16, 8) for sign in ("", "u")),
)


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
        """A copy of a host array, here."""
        return values if self is HOST else self.answer(np.array(values, order="C"))

    def answer(self, values: np.ndarray) -> Array:
        """A new host array, here. It may share its memory."""
        return self.xp.asarray(values, device=self.place)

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

    def widen(self, values: Array) -> Array:
        """`values` as float64. All products are taken in float64, which TF32 never touches."""
        if self is HOST:
            return values.astype(np.float64, copy=False)
        return self.xp.astype(values, self.xp.float64, copy=False)

    def less(self, rows: Array, origin: Array) -> Array:
        """rows − origin in float64, without a widened copy of rows that are floats."""
        return (rows if self is HOST else self.floats(rows)) - origin

    def floats(self, values: Array) -> Array:
        """`values` as float32 or float64. Libraries can do little with their rarer types."""
        return values if values.dtype == self.xp.float32 else self.widen(values)

    def take(self, rows: Array, index: np.ndarray) -> np.ndarray:
        """The rows at these ascending positions, as float64 in host memory."""
        (length, width), taken = rows.shape, np.empty((len(index), rows.shape[1]))
        step = max(1, BLOCK_CELLS // width)
        for start in (np.unique(index // step) * step).tolist():
            wanted = index // step == start // step
            block = self.floats(rows[start : min(start + step, length), :])
            taken[wanted] = to_host(self.xp.take(block, self.put(index[wanted] - start), axis=0))
        return taken

    def pick(self, labels: np.ndarray, choices: Array) -> Array:
        """labels[choices]: here, unless the library has no such type, as it has none for text."""
        if (
            self is HOST
            or not hasattr(self.xp, labels.dtype.name)
            or labels.dtype.kind not in "biuf"
        ):
            return labels.take(to_host(choices))
        # PyTorch cannot index its unsigned integers.
        wide = self.put(labels.astype(np.float64 if labels.dtype.kind == "f" else np.int64))
        chosen = self.xp.take(wide, beside(wide, choices), axis=0)
        return self.xp.astype(chosen, getattr(self.xp, labels.dtype.name), copy=False)

    def __reduce__(self) -> str:
        """Only the host means the same in another process."""
        if self is not HOST:
            raise TypeError("Rows on a device cannot be pickled.")
        return "HOST"


HOST = Device(np, "cpu")


def device_of(data: object) -> Device:
    """Where to work on `data`, and to answer: the device of an array API array, or else `HOST`.

    The host also stands in for a device without float64, such as Apple's MPS or any of JAX's
    outside its 64-bit mode, and for the several devices of a sharded array.
    """
    if not is_foreign(data):
        return HOST
    import array_api_compat

    xp, place = array_api_compat.array_namespace(data), array_api_compat.device(data)
    if hasattr(place, "device_set"):
        return HOST
    has_float64 = "float64" in xp.__array_namespace_info__().dtypes(device=place)
    return Device(xp, place) if has_float64 else HOST


def beside(data: object, answer: Array) -> Array:
    """An answer as the kind of array that `data` is, also if it was worked out on the host."""
    return device_of(data).put(answer) if is_foreign(data) and not is_foreign(answer) else answer


def to_host(values: Array) -> np.ndarray:
    """Any array or sequence as a NumPy array. A type that NumPy lacks is widened, exactly."""
    if not is_foreign(values):
        return np.asarray(values)
    import array_api_compat

    values, xp = _plain(values), array_api_compat.array_namespace(values)
    if not has_numpy_type(values, xp):
        kinds = {
            "real floating": xp.float32,
            "integral": xp.int32,
            "complex floating": xp.complex64,
        }
        wider = next(kinds[kind] for kind in kinds if xp.isdtype(values.dtype, kind))
        values = xp.astype(values, wider)
    # DLPack's request for the host is too new for PyTorch 2.8, and gathers no shards of JAX's.
    if array_api_compat.is_torch_array(values):
        return values.numpy(force=True)
    if array_api_compat.is_jax_array(values):
        return np.asarray(values)
    return np.from_dlpack(values, device="cpu")


def has_numpy_type(values: Array, xp: Any) -> bool:
    """Whether NumPy has the array's type, as it has not bfloat16."""
    return any(values.dtype == getattr(xp, name) for name in _NUMPY_TYPES if hasattr(xp, name))


def real_numbers(values: Array, device: Device, what: str) -> Array:
    """An array on `device`, checked to be dense and real, and without its gradient history."""
    if device.xp.isdtype(values.dtype, "complex floating"):
        raise complex_refused(what)
    return _plain(values)


def complex_refused(what: str) -> InputError:
    """The error for complex numbers, in the words that scikit-learn's checks look for."""
    return InputError(f"Complex data not supported: {what} must hold real numbers.")


def is_foreign(data: object) -> bool:
    """Whether this is another library's array. Arrow's speak DLPack too, but have no device."""
    if isinstance(data, np.ndarray | np.generic):
        return False
    return hasattr(data, "__dlpack_device__") and hasattr(data, "device")


def _plain(values: Array) -> Array:
    """A tensor without its gradient history; any other array as it is."""
    if not hasattr(values, "detach"):
        return values
    if "sparse" in str(values.layout):
        raise InputError("A sparse tensor cannot be read. Call to_dense(), or use scipy.sparse.")
    return values.detach()
