"""The slow time scale: frequency excursions and oscillations, found in a decimated trend of each source."""
