"""What a measurement means: roles, quality, features, rules and the simulator."""
