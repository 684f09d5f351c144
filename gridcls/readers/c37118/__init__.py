"""IEEE C37.118 (2005 and 2011), the protocol of PMUs and their concentrators."""
