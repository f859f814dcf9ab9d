"""From what a detector stored to a pattern: masks, centring, cropping and noise."""
