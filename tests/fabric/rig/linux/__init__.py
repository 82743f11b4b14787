"""Debian's kernel in qemu, with adapters on the simulated fabric. See docs/internals/testing.md."""
