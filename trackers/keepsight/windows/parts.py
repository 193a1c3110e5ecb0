from keepsight.windows.part import check_part, checked_parts
from keepsight.windows.selection import overview, select_parts

source_of = select_parts
__all__ = ["check_part", "checked_parts", "overview", "source_of"]
