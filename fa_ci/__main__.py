from fa_ci.cli.main import main

main()
