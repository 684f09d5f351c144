"""What the daemon tells Prometheus and health probes about itself."""
