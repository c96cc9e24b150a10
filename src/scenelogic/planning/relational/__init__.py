"""Learns a domain from the boxes, crops and features of objects, with the skills' arguments as supervision."""
