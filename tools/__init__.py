"""What developers and tests run beside gridcls. None of it is in the wheel."""
