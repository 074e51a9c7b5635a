"""The privacy module: BSMs and TIMs that are fit to share."""
