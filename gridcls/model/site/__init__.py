"""A site's model of a grid signal: the base network with a head of the site's own, beside a forest."""
