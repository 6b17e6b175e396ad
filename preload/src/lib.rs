//! The library that `LD_PRELOAD` loads into the host.
