"""Scripted stand-ins for the model APIs, on loopback. They are the only thing that the tests fake."""
