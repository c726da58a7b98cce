from goald.cli.main import main

main()
