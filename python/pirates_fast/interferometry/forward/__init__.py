"""From the sky to what an interferometer measures."""
