"""What generates an image of the sky."""
