"""VAEs, relation decoders, reasoners, and the joint model. Each is a plain module for one replica."""
