"""Speed and memory, measured. docs/performance.md gives the method and the figures."""
