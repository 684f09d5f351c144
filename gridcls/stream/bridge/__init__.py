"""`gridcls bridge`: from a PMU or concentrator to the input topic."""
