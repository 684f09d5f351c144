"""What makes events one incident, and what that incident is. Values in, values out."""
