from cronward.cli.main import main

main()
