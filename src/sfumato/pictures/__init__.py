"""Find picture files, decode them to upright sRGB pixels, and crop, transform and measure those pixels."""
