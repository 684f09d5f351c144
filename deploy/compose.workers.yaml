# One hub and several workers, in place of the single process:
#   docker compose -f deploy/compose.yaml -f deploy/compose.workers.yaml up --build --scale worker=4
# Workers beyond the input topic's number of partitions are idle standbys.
services:
  gridcls:
    command: [run, --role, hub]
  worker:
    scale: 2
