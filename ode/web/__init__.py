"""The views on the Faust HTTP port."""
