"""Labels, the review queue, and how the model learns from them."""
