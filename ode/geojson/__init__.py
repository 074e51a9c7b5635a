"""The GeoJSON converter: MAPs, SPaTs and BSMs in degrees, metres and instants."""
