"""The agents of `rerail demo`: their scripts, the loop that plays them, and the view."""
