"""Users' files as tables: `read.py` is the way in."""
