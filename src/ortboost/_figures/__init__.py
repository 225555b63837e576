"""The pictures that commands write, drawn with Matplotlib."""
