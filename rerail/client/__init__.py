"""What agents import. The public names are in `rerail`; each framework has a module here."""
