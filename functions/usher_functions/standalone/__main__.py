from usher_functions.standalone.program import main

main()
