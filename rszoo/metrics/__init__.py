"""The arithmetic of accuracy. It draws and writes nothing."""
