"""What a measure sees of an image: one block's layers as runs, its boundary points and its sides."""
