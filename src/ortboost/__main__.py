from ortboost.cli import main

main()
