"""The routes. They read requests and shape answers, and leave the rules to the modules above."""
