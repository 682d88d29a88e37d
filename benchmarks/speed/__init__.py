"""The speed benchmark that `make bench` runs. It uses the scratch machines and the fake model server of `tests/`."""
