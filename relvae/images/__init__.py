"""From image files and arrays to pixels: finding, decoding and scaling them."""
