"""Names for the array types in signatures."""

from os import PathLike
from typing import Any

from numpy.typing import NDArray

Floats = NDArray[Any]
Indices = NDArray[Any]
Mask = NDArray[Any]
FilePath = str | PathLike[str]
