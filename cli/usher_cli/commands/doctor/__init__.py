"""`usher doctor` checks an installation. The checks only read, apart from creating access reviews."""
