"""The Conflict Monitor: checks of MAP, SPaT and BSM against each other, and what they report."""
