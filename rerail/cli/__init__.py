"""The `rerail` command, one module per subcommand."""
