"""`usher doctor`: checks of an installation. They only read, access reviews aside."""
