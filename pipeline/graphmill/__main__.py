from graphmill.cli.main import main

main()
