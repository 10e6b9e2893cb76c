"""Seeded fault sweeps, which drive the real binary on real files. They need Linux, strace and zstandard."""
