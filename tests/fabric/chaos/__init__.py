"""`make chaos`. See docs/internals/testing.md."""
