"""What is known of builtins and libraries, one file a library. `registry` lists them."""
