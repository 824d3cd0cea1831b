"""Reading and writing safetensors files a tile at a time."""
