"""Array annotations for kernels. The spec beside each type becomes the kernel's signature."""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray


class ArraySpec(NamedTuple):
    dtype: str
    dimensions: int
    borrowed: bool = False
    """The caller's memory: read-only, with any strides."""


Pixels = Annotated[NDArray[np.uint8], ArraySpec("uint8", 3, borrowed=True)]
"""height × width × (blue, green, red). A fourth channel is ignored."""
Bytes2 = Annotated[NDArray[np.int8], ArraySpec("int8", 2)]
Pictures = Annotated[NDArray[np.uint8], ArraySpec("uint8", 4)]
Counts1 = Annotated[NDArray[np.uint64], ArraySpec("uint64", 1)]
Doubles1 = Annotated[NDArray[np.float64], ArraySpec("float64", 1)]
Floats1 = Annotated[NDArray[np.float32], ArraySpec("float32", 1)]
Floats2 = Annotated[NDArray[np.float32], ArraySpec("float32", 2)]
Floats3 = Annotated[NDArray[np.float32], ArraySpec("float32", 3)]
Ints1 = Annotated[NDArray[np.int32], ArraySpec("int32", 1)]
Ints3 = Annotated[NDArray[np.int32], ArraySpec("int32", 3)]
Words1 = Annotated[NDArray[np.uint32], ArraySpec("uint32", 1)]
Words2 = Annotated[NDArray[np.uint32], ArraySpec("uint32", 2)]
RandomState = Annotated[NDArray[np.uint64], ArraySpec("uint64", 1)]
