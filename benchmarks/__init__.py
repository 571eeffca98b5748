"""Some libraries install a package of this name, which would hide a folder with no such file."""
