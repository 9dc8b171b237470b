"""The experiments of the paper on the multilayer Fisher extreme learning machine."""
