"""Array annotations for kernels. The layout beside each type becomes the kernel's signature."""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Layout(NamedTuple):
    dtype: str
    dimensions: int
    borrowed: bool = False
    """The caller's memory: read-only, with any strides."""


Pixels = Annotated[NDArray[np.uint8], Layout("uint8", 3, borrowed=True)]
"""height × width × (blue, green, red). A fourth channel is ignored."""
Bytes2 = Annotated[NDArray[np.int8], Layout("int8", 2)]
Pictures = Annotated[NDArray[np.uint8], Layout("uint8", 4)]
Counts1 = Annotated[NDArray[np.uint64], Layout("uint64", 1)]
Doubles1 = Annotated[NDArray[np.float64], Layout("float64", 1)]
Floats1 = Annotated[NDArray[np.float32], Layout("float32", 1)]
Floats2 = Annotated[NDArray[np.float32], Layout("float32", 2)]
Floats3 = Annotated[NDArray[np.float32], Layout("float32", 3)]
Ints1 = Annotated[NDArray[np.int32], Layout("int32", 1)]
Ints3 = Annotated[NDArray[np.int32], Layout("int32", 3)]
Words1 = Annotated[NDArray[np.uint32], Layout("uint32", 1)]
Words2 = Annotated[NDArray[np.uint32], Layout("uint32", 2)]
RandomState = Annotated[NDArray[np.uint64], Layout("uint64", 1)]
