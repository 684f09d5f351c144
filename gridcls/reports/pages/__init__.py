"""An incident's page and a period's, as one file or from a server."""
