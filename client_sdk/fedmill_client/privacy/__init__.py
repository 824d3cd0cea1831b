"""The mathematics of differential privacy that sites and the server share: steps, their account, and noise."""
