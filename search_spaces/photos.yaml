# Photographs with labels or judged pairs: relvae train TABLE_OR_FOLDER --out DIR
# All else follows from the data, as it does for any features.
backbone: vit_small_patch14_dinov2.lvd142m
