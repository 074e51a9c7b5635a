"""The checks of MAP and SPaT, and of message counts: one module for each. `feed` lists them."""
