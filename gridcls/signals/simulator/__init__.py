"""A seeded three-phase fleet with known disturbances. Start at `fleet.Fleet`."""
