from goald.daemon.main import main

main()
