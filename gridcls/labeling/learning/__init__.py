"""Fine-tuning, promotion, the prototype pool and drift."""
