"""The stages that phase a pattern, and the scheduler that runs recipes of them."""
