from keepsight.windows.part import Part, PartPair

Source = PartPair
__all__ = ["Part", "Source"]
