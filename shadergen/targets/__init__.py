"""What a device can do, which variant fits it, and why. Private."""
