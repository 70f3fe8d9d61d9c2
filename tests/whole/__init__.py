"""Tests of the product as a whole, which find each new address and call by themselves."""
