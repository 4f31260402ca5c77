"""A file, a folder or a stream to the PTX modules in it: gzip, fatbins, and ELF and PE files."""
