"""Bugs that are planted in the product, to show that its tests would catch them."""
