"""Chooses the values that a search tries, and makes those of a failure as small as they can be."""

from shadergen.verify.searching._draws import Draw, default_draws, draws_of
from shadergen.verify.searching._shrinking import shrunk

__all__ = ["Draw", "default_draws", "draws_of", "shrunk"]
