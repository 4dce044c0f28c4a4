//! Reads a sandbox from the kernel and judges the readings.
