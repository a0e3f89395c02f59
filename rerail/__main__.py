from rerail.cli.app import main

main(prog_name="rerail")
