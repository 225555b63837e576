from ortboost._cli import main

main()
