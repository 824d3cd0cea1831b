"""The formats that cross the wire. The server shares them; they are not public API."""
