"""The few operations that touch tensors. They alone know about devices."""
