"""Sessions shared through Redis, so that any replica can continue or watch them."""
